"""Memory that a process held between two polls, from the kernel's high-water marks. In KiB.

A mark includes mapped files, which are not the job's to pay for. It is trusted only if the files
seen mapped are small, and if there were page faults enough to have made the rise of the process's
own memory: one fault maps many pages of a file.
"""

from shunter.node.procfs import PAGE_KIB, Process

SMALL_KIB = 64 * 1024


def peak_of_running(now: Process, before: Process | None, *, files: int, huge_pages: int) -> int:
    """Estimate its peak since `before`, or 0 if the mark adds nothing that can be trusted."""
    if before and now.hwm <= before.hwm:
        return 0
    rise = now.hwm - max(now.resident, before.resident if before else 0)
    faults = now.faults - (before.faults if before else 0)
    return _trusted_peak(now.hwm, rise, faults * PAGE_KIB + huge_pages, files)


def peak_of_reaped(hwm: int, *, known_hwm: int, files: int, max_faulted_kib: int) -> int:
    """Estimate the peak of a reaped process or its descendants, or 0 if none can be trusted."""
    return _trusted_peak(hwm, hwm - known_hwm, max_faulted_kib, files) if hwm > known_hwm else 0


def _trusted_peak(hwm: int, rise: int, faulted: int, files: int) -> int:
    files_are_small = files <= max(SMALL_KIB, hwm / 4)
    return max(hwm - files, 0) if files_are_small and faulted >= 0.8 * rise else 0
