"""Memory that a process held between two looks, from the kernel's high-water marks. In KiB.

A mark includes mapped files, which are not the job's to pay for. It is trusted only if the files
seen mapped are small, and if there were page faults enough to have made the rise of the process's
own memory: one fault maps many pages of a file.
"""

from shunter.node.procfs import PAGE_KIB, Process, Reaped

SMALL_KIB = 64 * 1024


def of_living(now: Process, before: Process | None, *, files: int, huge_pages: int) -> int:
    """The most that it held since `before`, or 0 if the mark adds nothing that can be trusted."""
    if before and now.mark <= before.mark:
        return 0
    rise = now.mark - max(now.resident, before.resident if before else 0)
    faults = now.faults - (before.faults if before else 0)
    return _trusted(now.mark, rise, faults, files, huge_pages)


def of_dead(dead: Reaped, *, known_mark: int, files: int, huge_pages: int) -> int:
    """The most that it, or a descendant that no look has seen at its height, held."""
    if dead.mark <= known_mark:
        return 0
    return _trusted(dead.mark, dead.mark - known_mark, dead.faults, files, huge_pages)


def _trusted(mark: int, rise: int, faults: int, files: int, huge_pages: int) -> int:
    files_are_small = files <= max(SMALL_KIB, mark / 4)
    faults_explain_it = faults * PAGE_KIB + huge_pages >= 0.8 * rise
    return max(mark - files, 0) if files_are_small and faults_explain_it else 0
