"""The occasions for mail about a job, in the words of `--mail-type`."""

from enum import StrEnum


class MailType(StrEnum):
    BEGIN = "BEGIN"
    END = "END"
    FAIL = "FAIL"
    REQUEUE = "REQUEUE"
    INVALID_DEPEND = "INVALID_DEPEND"
    """It can never start, for its dependencies or for its size."""
    TIME_LIMIT = "TIME_LIMIT"
    TIME_LIMIT_90 = "TIME_LIMIT_90"
    TIME_LIMIT_80 = "TIME_LIMIT_80"
    TIME_LIMIT_50 = "TIME_LIMIT_50"
    IDLE_GPU = "IDLE_GPU"
    """Slurm has no such word."""
    ARRAY_TASKS = "ARRAY_TASKS"
    """No occasion: each job of an array sends its own mail."""


MEANINGS: dict[str, set[MailType]] = {
    **{each: {each} for each in MailType},
    "ALL": set(map(MailType, ["BEGIN", "END", "FAIL", "REQUEUE", "INVALID_DEPEND"])),
    "NONE": set(),
}


def known(text: str) -> list[str]:
    return [word for word in _words(text) if word in MEANINGS]


def unknown(text: str) -> list[str]:
    return [word for word in _words(text) if word not in MEANINGS]


def read(text: str) -> set[MailType]:
    """Return what the known words ask for. As in Slurm, NONE wins over the others."""
    words = known(text)
    return set() if "NONE" in words else {each for word in words for each in MEANINGS[word]}


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(text.upper().replace(",", " ").split()))
