"""Who sends to whom, in a form that can be stored and walked."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from topology.fabric.routing import Message


class RelayTree:
    """A route's messages, indexed by receiver and by sender. The controller's key is None."""

    def __init__(self, messages: Iterable[Sequence[object]]) -> None:
        self.messages = {message.node: message for message in map(Message._make, messages)}
        self.sent_by: defaultdict[str | None, list[str]] = defaultdict(list)
        for message in self.messages.values():
            self.sent_by[message.sender].append(message.node)

    def behind(self, relays: Iterable[str]) -> set[str]:
        """Return the other nodes whose message passes through any of these relays."""
        starts = set(relays)
        reached, pending = set(starts), list(starts)
        while pending:
            further = [node for node in self.sent_by.get(pending.pop(), ()) if node not in reached]
            reached.update(further)
            pending += further
        return reached - starts

    def path_to(self, node: str) -> list[str]:
        path = [node]
        while (sender := self.messages[path[-1]].sender) is not None:
            path.append(sender)
        return path[::-1]

    @cached_property
    def leading_to_fallback(self) -> set[str | None]:
        """The senders that fall back, and those that lead to them."""
        found: set[str | None] = set()
        for message in reversed(self.messages.values()):
            if message.is_fallback or message.node in found:
                found.add(message.sender)
        return found
