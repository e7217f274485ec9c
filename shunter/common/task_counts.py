"""How tasks divide among nodes, and Slurm's way of writing that."""

from collections.abc import Iterable
from itertools import groupby


def evenly(tasks: int, nodes: int) -> list[int]:
    """Return each node's share. The first nodes take what is left over."""
    share, left_over = divmod(tasks, nodes)
    return [share + (node < left_over) for node in range(nodes)]


def written(counts: Iterable[int]) -> str:
    """Write 2, 2, 2 and 1 as `2(x3),1`."""
    runs = ((count, len(list(run))) for count, run in groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)
