"""What can be said of a job before it is submitted.

Slurm is not asked: `sbatch --test-only` takes a job id each time, and a form previews as one types.
"""

from core.words import counted
from scheduler.executors.slurm import submission
from scheduler.executors.slurm.formats.hosts import Size
from scheduler.models import Job, Node
from scheduler.queries import snapshots


def note(job: Job) -> str:
    """Return why a draft has no expected start, and how its partition stood at the last poll."""
    try:
        submission.account_for(job)
    except submission.NoAccount as refusal:
        return str(refusal)
    pool, unknown = job.pool, "only Slurm can tell, once it has the job"
    if not pool.cluster or pool.cluster.is_stale or not (nodes := snapshots.nodes(pool)):
        return unknown
    [request] = (each.request for each in snapshots.of_jobs([job]))
    suiting = {node.name for node in nodes if node.suits(request)}
    if len(suiting) < job.nodes:
        return f"Slurm lists too few nodes in {pool.partition} that could ever run it"
    available = (n for n in pool.nodes.all() if n.name in suiting and n.is_up and not n.drained)
    free = sum(_free(node).holds(request) for node in available)
    have = f"{counted(free, 'node')} {'has' if free == 1 else 'have'}"
    waiting = pool.jobs.in_line().count()
    waits = f"{waiting:,} jobs wait" if waiting > 1 else f"{waiting or 'no'} job waits"
    enough = have if free >= job.nodes else "too few nodes have"
    return f"{unknown}. Just now {enough} enough free for it, and {waits}"


def _free(node: Node) -> Size:
    return Size(
        node.cpus - node.taken_cpus,
        node.memory_mb - node.taken_memory_mb,
        node.gpus - node.taken_gpus,
    )
