"""What a node is told in order to run an attempt."""

from django.conf import settings

from scheduler.access import may_use_workers_account
from scheduler.models import Attempt, Node, UnixAccount
from scheduler.services import output
from shunter.node.protocol import Spec
from topology.fabric.hostlist import fold


def spec_for(attempt: Attempt, node: Node) -> Spec:
    job = attempt.job
    account = UnixAccount.objects.filter(user_id=job.owner_id).first()
    hosts = job.attempts.values_list("node_name", flat=True) if job.nodes > 1 else [node.name]
    ours = {
        "SHUNTER_JOB_ID": job.pk,
        "SHUNTER_JOB_NAME": job.name,
        "SHUNTER_POOL": node.pool.name,
        "SHUNTER_NODE": node.name,
        "SHUNTER_NODE_RANK": attempt.rank,
        "SHUNTER_NODELIST": fold(hosts),
        "SHUNTER_CPUS": job.cpus,
    }
    return Spec(
        job=job.pk,
        script=job.command,
        workdir=job.workdir,
        env=job.env | {name: str(value) for name, value in ours.items()},
        gpus=attempt.gpus,
        time_limit_s=job.time_limit_s,
        grace_s=settings.SHUNTER_KILL_GRACE_S,
        account=account.name if account else "",
        may_use_own_account=may_use_workers_account(
            node.pool, worker_is_root=node.is_root, is_superuser=job.owner.is_superuser
        ),
        output_limit=output.limit_for(attempt),
    )
