"""What a node is told in order to run an attempt."""

import json
from collections.abc import Sequence
from functools import cache

from django.conf import settings

from datasets.models import Dataset
from scheduler import accounts
from scheduler.models import Attempt, Node
from scheduler.services import output
from shunter.node.protocol import Spec
from topology.fabric.hostlist import fold

MOST_BYTES_PER_REPLY = 8 << 20


def specs_for(attempts: Sequence[Attempt], node: Node) -> dict[Attempt, Spec]:
    """For as many of the attempts as one reply should carry. The others go in the next."""
    specs, size, submitter = {}, 0, cache(accounts.submitter)
    for attempt in attempts:
        specs[attempt] = _spec(attempt, node, submitter(attempt.job.owner_id))
        if (size := size + len(repr(specs[attempt]))) > MOST_BYTES_PER_REPLY:
            break
    return specs


def _passed(name: str) -> Dataset | None:
    """It may have been deleted or replaced since the job was placed."""
    return (
        Dataset.objects.filter(name=name, passed=True).defer("contents").first() if name else None
    )


def _about(dataset: Dataset | None) -> dict[str, str]:
    if dataset is None:
        return {}
    splits = {each["name"]: [each["offset"], each["length"]] for each in dataset.layout}
    return {"SHUNTER_DATASET": dataset.path, "SHUNTER_DATASET_SPLITS": json.dumps(splits)}


def _spec(attempt: Attempt, node: Node, submitter: accounts.Submitter) -> Spec:
    job = attempt.job
    hosts = job.attempts.values_list("node_name", flat=True) if job.nodes > 1 else [node.name]
    dataset = _passed(job.dataset)
    privileged = accounts.may_be_the_worker(node.pool, node.is_root)
    ours = {
        "SHUNTER_JOB_ID": job.pk,
        "SHUNTER_JOB_NAME": job.name,
        "SHUNTER_POOL": node.pool.name,
        "SHUNTER_NODE": node.name,
        "SHUNTER_NODE_RANK": attempt.rank,
        "SHUNTER_NODELIST": fold(hosts),
        "SHUNTER_CPUS": job.cpus,
        **_about(dataset),
    }
    return Spec(
        job=job.pk,
        script=job.command,
        workdir=job.workdir,
        env=job.env | {name: str(value) for name, value in ours.items()},
        gpus=attempt.gpus,
        time_limit_s=job.time_limit_s,
        grace_s=settings.SHUNTER_KILL_GRACE_S,
        account=submitter.account,
        may_use_own_account=submitter.standing in privileged,
        output_limit=output.limit_for(attempt),
        memory_mb=job.memory_mb,
        profile_interval_s=job.profile_interval_s,
        sample_backlog=settings.SHUNTER_SAMPLE_BACKLOG_MB << 20,
        refusal=f"its dataset {job.dataset} was withdrawn" if job.dataset and not dataset else "",
    )
