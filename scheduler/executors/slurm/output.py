"""Reading jobs' output files. Always as the job's account, so that a link leads nowhere new."""

import pwd
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from core.batches import batches
from scheduler.executors.slurm.commands import Account, SlurmError
from scheduler.executors.slurm.locks import ClusterLock
from scheduler.executors.slurm.script_options import output_pattern
from scheduler.executors.slurm.submission import folder_of, name_of
from scheduler.models import Attempt, Job
from scheduler.services import output
from shunter.common import file_patterns

FILES_AT_ONCE = 200


def collect(lock: ClusterLock, started: Sequence[tuple[Attempt, int]]) -> None:
    """Store the new output of the attempts, each of which comes with Slurm's job number."""
    by_account = defaultdict(list)
    for attempt, number in started:
        by_account[attempt.job.external.account].append((attempt, number))
    for name, attempts in by_account.items():
        # Output that cannot be read must not keep the jobs' states from following.
        with suppress(KeyError, SlurmError):
            account = pwd.getpwnam(name)
            writers = defaultdict(list)
            for attempt, number in attempts:
                writers[_path(attempt.job, number, account)].append(attempt)
            for path, size in _sizes(lock, account, list(writers)):
                for attempt in writers[path]:
                    _catch_up(lock, account, attempt, path, size)


def _path(job: Job, number: int, account: Account) -> str:
    first_node = next((place.node_name for place in job.placement), "")
    values = file_patterns.of_script(number, name_of(job), account.pw_name, first_node)
    name = file_patterns.expand(output_pattern(job), values)
    return str(PurePosixPath(folder_of(job, account), name))


def _sizes(lock: ClusterLock, account: Account, paths: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Yield each path that is a regular file, with its size."""
    for some in batches(paths, FILES_AT_ONCE):
        command = ["find", *some, "-maxdepth", "0", "-type", "f", "-printf", r"%s %p\0"]
        for line in lock.commands.run(command, account).stdout.decode().split("\0")[:-1]:
            size, _, path = line.partition(" ")
            yield path, int(size)


def _catch_up(lock: ClusterLock, account: Account, attempt: Attempt, path: str, size: int) -> None:
    """Store the file's new bytes. The middle of a large one would not be kept, so is not read."""
    half = output.limit_for(attempt) // 2
    for start, end in ((0, min(half, size)), (max(half, size - half), size)):
        if (start := max(start, attempt.output_size)) < end:
            span = f"skip={start}", f"count={end - start}"
            command = ["dd", f"if={path}", *span, "bs=1M", "iflag=skip_bytes,count_bytes,nonblock"]
            data = lock.commands.run(command, account).stdout
            with lock.writing():
                output.append(attempt, start, data)
