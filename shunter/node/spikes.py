"""Memory that a process held between two looks, from the kernel's high-water marks. In KiB.

A mark includes mapped files, which are not the job's to pay for. It is trusted only if the files
seen mapped are small, and if there were page faults enough to have made the rise of the process's
own memory: one fault maps many pages of a file.
"""

from shunter.node.procfs import PAGE_KIB, Process

SMALL_KIB = 64 * 1024


def of_living(now: Process, before: Process | None, *, files: int, huge_pages: int) -> int:
    """The most that it held since `before`, or 0 if the mark adds nothing that can be trusted."""
    if before and now.mark <= before.mark:
        return 0
    rise = now.mark - max(now.resident, before.resident if before else 0)
    faults = now.faults - (before.faults if before else 0)
    return _trusted(now.mark, rise, faults * PAGE_KIB + huge_pages, files)


def of_dead(mark: int, *, known_mark: int, files: int, most_faulted: int) -> int:
    """The most that a reaped process, or a descendant that no look saw at its height, held."""
    return _trusted(mark, mark - known_mark, most_faulted, files) if mark > known_mark else 0


def _trusted(mark: int, rise: int, faulted: int, files: int) -> int:
    files_are_small = files <= max(SMALL_KIB, mark / 4)
    return max(mark - files, 0) if files_are_small and faulted >= 0.8 * rise else 0
