"""A route check's result, as the API, the pages and the command give it."""

from collections import Counter
from typing import TypedDict

from core.words import counted
from topology.fabric import route_log
from topology.fabric.findings import quoted
from topology.fabric.hostlist import fold
from topology.fabric.orders import folded, short_hostlist
from topology.fabric.routing import Route


class Problem(TypedDict):
    code: str
    message: str


class RouteStats(TypedDict):
    passed: bool
    targets: int
    controller_messages: int
    most_relay_messages: int
    fallback_messages: int
    crashing_relays: int
    depth: int
    hops: int


class FirstHop(TypedDict):
    switch: str | None
    nodes: str


class Report(RouteStats):
    summary: str
    problems: list[Problem]
    sublists: list[FirstHop]
    fallback: str
    relay_fallback: str
    crashing: str


def stats(route: Route) -> RouteStats:
    sent = Counter(message.sender for message in route.messages)
    return RouteStats(
        passed=route.passed,
        targets=len(route.targets),
        controller_messages=sent.pop(None),
        most_relay_messages=max(sent.values(), default=0),
        fallback_messages=sum(message.is_fallback for message in route.messages),
        crashing_relays=len(route.crashing),
        depth=route.first_hop.depth,
        hops=route.hops,
    )


def report(route: Route, log: str = "") -> Report:
    """Sum up a route. A fallback in the cluster's own log outweighs any prediction."""
    numbers = stats(route)
    relay_fallback = [
        message.node for message in route.messages if message.is_fallback and message.sender
    ]
    problems = _problems(route, relay_fallback)
    if logged := route_log.first_fallback(log):
        line, nodes = logged
        message = (
            "The log shows the controller falling back to one message per node, "
            f"first at line {line:,} for {quoted(nodes)}."
        )
        problems.append(Problem(code="logged-fallback", message=message))
        numbers["passed"] = False
    reached = (
        f"The controller sends {counted(numbers['controller_messages'], 'message')}, and reaches "
        f"{counted(numbers['targets'], 'node')} in {counted(numbers['hops'], 'hop')}"
    )
    return Report(
        **numbers,
        summary=problems[0]["message"] if problems else f"{reached}, with no fallback.",
        problems=problems,
        sublists=[FirstHop(switch=s, nodes=fold(nodes)) for s, nodes in route.first_hop.sublists],
        fallback=folded(route.first_hop.fallback),
        relay_fallback=folded(relay_fallback),
        crashing=folded(route.crashing),
    )


def _problems(route: Route, relay_fallback: list[str]) -> list[Problem]:
    found = {}
    if not route.reaches_each_once:
        found["delivery"] = "Not every target is reached exactly once."
    if route.crashing:
        found["relay-crash"] = (
            f"At a tree width of 1, slurmd would crash on {short_hostlist(route.crashing)}."
        )
    for code, who, nodes in (
        ("fallback", "The controller falls", route.first_hop.fallback),
        ("relay-fallback", "Relays fall", relay_fallback),
    ):
        if nodes:
            count = counted(len(nodes), "node")
            found[code] = (
                f"{who} back to one message per node for {count}: {short_hostlist(nodes)}."
            )
    return [Problem(code=code, message=message) for code, message in found.items()]
