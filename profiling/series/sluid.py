"""Slurm's unique ids: `s`, then 64 bits in Crockford's base 32."""

import zlib
from collections.abc import Iterable

DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
TIME_BITS, SEQUENCE_BITS = 42, 10


def sluid(cluster_id: int, milliseconds: int, sequence: int) -> str:
    number = (cluster_id << TIME_BITS | milliseconds) << SEQUENCE_BITS | sequence
    return "s" + "".join(DIGITS[number >> shift & 31] for shift in range(60, -1, -5))


def for_jobs(job_ids: Iterable[int], *, cluster: str, now: float) -> dict[int, str]:
    """Make a SLUID for each job that starts now.

    The sequence number comes from the job's id, so pools that start jobs at once need no counter.
    """
    cluster_id = 2 + zlib.crc32(cluster.encode()) % 4094
    next_free: dict[int, int] = {}
    made = {}
    for job_id in job_ids:
        sequence = job_id % 2**SEQUENCE_BITS
        milliseconds = next_free.get(sequence, int(now * 1000))
        made[job_id] = sluid(cluster_id, milliseconds, sequence)
        next_free[sequence] = milliseconds + 1
    return made
