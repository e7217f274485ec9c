"""Process controls that Python has no call for."""

import ctypes
import os
import select
import signal

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None, use_errno=True)


def die_with(parent_pid: int) -> None:
    """Have the kernel kill this process when its parent ends, however that happens."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        os._exit(1)


def adopt_orphans() -> None:
    """Become the parent of any descendant that daemonizes, so that none leaves the tree."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def stop_adopting_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 0)


def rename(name: str) -> None:
    """Set the name that `ps -e` and `top` show. A fork's arguments stay its parent's."""
    buffer = ctypes.create_string_buffer(name.encode())
    _prctl(_PR_SET_NAME, ctypes.addressof(buffer))


def write_all(descriptor: int, data: bytes) -> None:
    """Write every byte, even to a descriptor that another process has made non-blocking."""
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(descriptor, left) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _prctl(option: int, value: int) -> None:
    if _libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0):
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")
