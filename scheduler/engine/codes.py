"""The registry of reason codes: what each means, and how pages present it.

The engine's own are below. An executor or a site plugin adds its codes with `register`.
"""

from dataclasses import dataclass

# Templates for `ReasonCode.sentence`.
IN_LINE = "It is {place} in line, but waits: {message}."
SET_ASIDE = "It cannot start: {message}."
BUT = "It is {place} in line, but {message}."
AS_IS = "{Message}."


@dataclass(frozen=True, slots=True)
class ReasonCode:
    """What all reasons with one code have in common."""

    code: str
    label: str
    """A few words for tables and charts."""
    remedy: str = ""
    """A sentence that tells the job's owner what helps."""
    keeps_place: bool = False
    """Such a job is normally in line. For a particular job, `Reason.in_line` decides."""
    transient: bool = False
    """The job is set aside only until some time or another job's end, so forecasts include it."""
    mixed_blockers: bool = False
    """`blocked_by` may name queued jobs that the cycle did not see, as in another pool."""
    sentence: str = ""
    """A format string with `{message}` or, capitalised, `{Message}`; in line, also `{place}`."""

    def describe(self, message: str, place: str = "") -> str:
        """Return the sentence that a job's page leads with.

        `place` is an ordinal such as "third", or empty for a job that is set aside.
        """
        is_usual = bool(place) == self.keeps_place
        template = (is_usual and self.sentence) or (IN_LINE if place else SET_ASIDE)
        capitalised = message[:1].upper() + message[1:]
        return template.format(message=message, Message=capitalised, place=place)


_registry: dict[str, ReasonCode] = {}


def register(*codes: ReasonCode) -> None:
    """Add codes, each in place of any earlier one with its name."""
    for each in codes:
        try:
            each.describe("", "first" if each.keeps_place else "")
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"the sentence of the reason code {each.code} may hold only {{message}}, "
                f"{{Message}} and {{place}}: {each.sentence!r}"
            ) from error
    _registry.update({each.code: each for each in codes})


def get(code: str) -> ReasonCode:
    """Return a registered code, or else one whose label is made from its name."""
    return _registry.get(code) or ReasonCode(code, code.replace("_", " ").capitalize())


def all_codes() -> list[ReasonCode]:
    return list(_registry.values())


register(
    ReasonCode(
        "resources",
        "Waiting for resources",
        "A smaller request may start sooner.",
        keeps_place=True,
        sentence=BUT,
    ),
    ReasonCode(
        "topology",
        "Free nodes too scattered",
        "A request for fewer nodes may start sooner.",
        keeps_place=True,
        sentence=BUT,
    ),
    ReasonCode(
        "priority",
        "Behind higher priority",
        "Wait, or ask for a higher priority.",
        keeps_place=True,
        sentence="It is {place} in line, behind jobs of higher priority.",
    ),
    ReasonCode(
        "reservation",
        "Behind a reservation",
        "A shorter time limit may let it start first.",
        keeps_place=True,
        sentence=BUT,
    ),
    ReasonCode(
        "turn",
        "Waiting its turn",
        "Wait for the job ahead to start.",
        keeps_place=True,
        sentence=BUT,
    ),
    ReasonCode(
        "window",
        "Waiting to be handed over",
        "Wait for the jobs that were handed over before it to start.",
        keeps_place=True,
        mixed_blockers=True,
        sentence=BUT,
    ),
    ReasonCode("paused", "Pool paused", "Ask an admin to look at the pool.", sentence=AS_IS),
    ReasonCode("access", "Owner has no access", "Ask an admin to restore its owner's access."),
    ReasonCode("held", "Held", "Release it.", sentence="It is {message}."),
    ReasonCode(
        "never_fits",
        "Can never fit",
        "Ask for less, move it to another pool, or have a node added.",
        sentence="It {message}.",
    ),
    ReasonCode("unavailable", "Nodes unavailable", "Ask an admin to bring the nodes back."),
    ReasonCode(
        "account",
        "No account that it may use",
        "Ask an admin to map a Unix account if its workers are root, or else to trust the pool.",
    ),
    ReasonCode("dataset", "Waiting for its dataset", "Have the dataset's owner check it."),
    ReasonCode(
        "not_before",
        "Not due yet",
        "Wait, or change its not-before time.",
        transient=True,
        sentence=AS_IS,
    ),
    ReasonCode(
        "dependency",
        "Waiting for other jobs",
        "Wait for those jobs to end.",
        transient=True,
        mixed_blockers=True,
        sentence=AS_IS,
    ),
    ReasonCode(
        "dependency_never",
        "Dependency can never be met",
        "Change the jobs that it comes after, or cancel it.",
        sentence=AS_IS,
    ),
    ReasonCode(
        "array",
        "At its array's cap",
        "Wait, or raise the array's cap.",
        transient=True,
        mixed_blockers=True,
    ),
    ReasonCode(
        "quota", "Over a quota", "Wait, or ask for less.", transient=True, mixed_blockers=True
    ),
    ReasonCode(
        "maintenance",
        "Kept out by maintenance",
        "Wait, or give it a time limit that ends before the window.",
        transient=True,
    ),
    ReasonCode(
        "resetting",
        "Waiting for a reset",
        "Wait for the rig to be ready.",
        keeps_place=True,
        sentence=BUT,
    ),
    ReasonCode(
        "preempting",
        "Waiting for jobs to stop",
        "Wait for them to save their work.",
        keeps_place=True,
        sentence=AS_IS,
    ),
    ReasonCode("filtered", "Filtered", "Ask an admin about the plugin that dropped it."),
    ReasonCode("error", "Scheduler error", "Ask an admin to fix the plugin that failed."),
)
