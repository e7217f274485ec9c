"""Reads a process tree's memory, CPU time and I/O from /proc. Sizes are in KiB.

psutil would read the same files, at several times the cost and without the fields that matter here.
"""

import os
import re
import signal
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import psutil

PAGE_KIB = os.sysconf("SC_PAGE_SIZE") >> 10
TICKS_PER_S = os.sysconf("SC_CLK_TCK")
HAS_NOT_EXECED = 0x40
SIZES = re.compile(rb"^(LazyFree|Vm\w+|Rss\w*|Pss\w*):\s+(\d+)", re.MULTILINE)
HUGE_PAGE_FAULTS = re.compile(rb"\nthp_fault_alloc (\d+)")


class Usage(NamedTuple):
    """Cumulative counters. A process's include those of the children that it has reaped."""

    cpu_s: float = 0
    read: float = 0
    written: float = 0
    major_faults: float = 0
    minor_faults: float = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def less(self, other: "Usage") -> "Usage":
        return Usage(*(ours - theirs for ours, theirs in zip(self, other, strict=True)))

    def at_least(self, other: "Usage") -> "Usage":
        return Usage(*map(max, self, other))


class Process(NamedTuple):
    pid: int
    parent: int
    started: int
    threads: int
    thread: int
    """The id of a live thread. A main thread that has exited shows no memory."""
    processor: int
    is_fork: bool
    """It has not called exec, so it may share private pages with its parent and siblings."""
    ignores_children: bool
    """It ignores SIGCHLD, so the kernel reaps its children and discards their usage."""
    usage: Usage
    faults: int
    size: int
    anonymous: int
    shared: int
    files: int
    hwm: int
    """The kernel's high-water mark of `resident`."""

    @property
    def held(self) -> int:
        """The memory that the kernel cannot drop and read again from a file."""
        return self.anonymous + self.shared

    @property
    def resident(self) -> int:
        return self.held + self.files


class Reaped(NamedTuple):
    pid: int
    status: int
    usage: Usage
    hwm: int
    """The highest of its own and its reaped descendants' high-water marks."""


def descendants(root: int, known: Iterable[Process] = ()) -> dict[int, Process]:
    """Read every process below the root.

    Parents come first, so a child reaped meanwhile may be missed, but is never counted twice.
    A walk can miss a process that is being reparented, so the `known` ones are looked up as well.
    """
    found: dict[int, Process] = {}

    def walk(pids: list[int]) -> None:
        for pid in pids:
            if pid not in found and (each := process(pid)):
                found[pid] = each
                pids += _children(pid, each.threads)

    walk(_children(root, threads=1))
    for old in known:
        if old.pid not in found and (new := process(old.pid)) and new.started == old.started:
            walk([old.pid])
    return found


def process(pid: int) -> Process | None:
    if not (stat := _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()):
        return None
    thread = [pid, *_threads(pid)][-1] if stat[0] == b"Z" else pid
    sizes = _sizes(f"/proc/{thread}/status")
    cpu_s = sum(map(int, stat[11:15])) / TICKS_PER_S
    return Process(
        pid=pid,
        parent=int(stat[1]),
        started=int(stat[19]),
        threads=int(stat[17]),
        thread=thread,
        processor=int(stat[36]),
        is_fork=bool(int(stat[6]) & HAS_NOT_EXECED),
        ignores_children=bool(int(stat[30]) >> (signal.SIGCHLD - 1) & 1),
        usage=Usage(
            cpu_s,
            *_io(_read(f"/proc/{pid}/io")),
            int(stat[9]) + int(stat[10]),
            int(stat[7]) + int(stat[8]),
        ),
        faults=int(stat[7]) + int(stat[9]),
        size=sizes.get(b"VmSize", 0),
        anonymous=sizes.get(b"RssAnon", 0),
        shared=sizes.get(b"RssShmem", 0),
        files=sizes.get(b"RssFile", 0),
        hwm=sizes.get(b"VmHWM", 0),
    )


def proportional(each: Process) -> tuple[int, int] | None:
    """Measure its share of its anonymous and of its shared pages. This costs about 10 ms a GB."""
    sizes = _sizes(f"/proc/{each.thread}/smaps_rollup")
    if b"Pss_Anon" in sizes:
        # What an allocator has freed lazily, the kernel may drop.
        return max(sizes[b"Pss_Anon"] - sizes.get(b"LazyFree", 0), 0), sizes[b"Pss_Shmem"]
    if not sizes.get(b"Rss"):
        return None
    share = sizes[b"Pss"] / sizes[b"Rss"]  # Before Linux 5.3 there is only the total.
    return int(each.anonymous * share), int(each.shared * share)


def reap() -> Reaped | None:
    """Reap one exited child, if there is one. Raises ChildProcessError if there is no child."""
    if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        return None
    # Only root may read a dead process's I/O, but reaping adds it to the parent's.
    before = _read("/proc/self/io")
    pid, status, used = os.wait4(-1, 0)
    (read, written), (had_read, had_written) = _io(_read("/proc/self/io")), _io(before)
    usage = Usage(
        used.ru_utime + used.ru_stime,
        max(read - had_read - len(before), 0),
        written - had_written,
        used.ru_majflt,
        used.ru_minflt,
    )
    return Reaped(pid, os.waitstatus_to_exitcode(status), usage, used.ru_maxrss)


def huge_pages_allocated() -> int:
    """Read how much memory the whole machine has faulted in as huge pages, one fault each."""
    count = HUGE_PAGE_FAULTS.search(_read("/proc/vmstat"))
    return int(count[1]) * huge_page_size() if count else 0


@cache
def huge_page_size() -> int:
    return int(_read("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size") or 0) >> 10


def frequency(processor: int) -> int:
    """Read a CPU's frequency as Slurm does: in kHz from cpufreq, or else in MHz."""
    now = _read(f"/sys/devices/system/cpu/cpu{processor}/cpufreq/scaling_cur_freq").strip()
    return int(now) if now.isdigit() else nominal_frequency()


@cache
def nominal_frequency() -> int:
    found = re.search(rb"cpu MHz\s*: (\d+)", _read("/proc/cpuinfo"))
    return int(found[1]) if found else 0


@cache
def lists_children() -> bool:
    return os.access("/proc/thread-self/children", os.R_OK)


def _children(pid: int, threads: int) -> list[int]:
    if lists_children():
        ids = [pid] if threads == 1 else _threads(pid)
        return [int(n) for each in ids for n in _read(f"/proc/{pid}/task/{each}/children").split()]
    with suppress(psutil.Error):
        return [child.pid for child in psutil.Process(pid).children()]
    return []


def _threads(pid: int) -> list[int]:
    with suppress(OSError):
        return list(map(int, os.listdir(f"/proc/{pid}/task")))  # noqa: PTH208
    return []


def _io(text: bytes) -> tuple[int, int]:
    words = text.split(maxsplit=4)
    return (int(words[1]), int(words[3])) if words else (0, 0)


def _sizes(path: str) -> dict[bytes, int]:
    return {name: int(size) for name, size in SIZES.findall(_read(path))}


def _read(path: str) -> bytes:
    """Read a whole file. Empty if its process has exited, or may not be inspected."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = chunk = os.read(descriptor, 8192)
            while len(chunk) > 4000:  # Such a file comes a page at a time.
                data += (chunk := os.read(descriptor, 8192))
            return data
        finally:
            os.close(descriptor)
    except OSError:
        return b""
