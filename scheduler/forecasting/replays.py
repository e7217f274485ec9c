from collections.abc import Callable, Sequence
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.files import File

from core.access import require_admin
from core.services import runs
from core.words import counted
from scheduler.engine import PluginError, swf
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.replay import Workload, figures, replay
from scheduler.forecasting import history, variations
from scheduler.forecasting.pool_forecasts import timer
from scheduler.models import Pool, Replay
from scheduler.services.site_plugins import site_plugins

DEFAULT_DAYS, MAX_DAYS = 30, 3650
ACTUAL = "actual"


def start(
    *,
    by: User,
    pool: Pool | None = None,
    days: int | None = None,
    file: "File[bytes] | None" = None,
    policies: Sequence[str] = (),
    node: str = "",
    more_nodes: Sequence[int] = (),
    quotas: Sequence[str] = (),
    preemption: Sequence[str] = (),
) -> Replay:
    """Queue a replay. By default it compares all policies, or else just the changes given."""
    run = Replay(by=by)
    if file and not pool:
        run.name = "".join(filter(str.isprintable, file.name or ""))[-200:] or "a trace"
        run.trace = file.read()
        try:
            _read(run.trace)
        except swf.BadTrace as error:
            raise ValidationError({"file": f"The trace cannot be used. {error}"}) from None
    elif pool and not file:
        run.name, run.pool, run.days = pool.name, pool, days or DEFAULT_DAYS
        if not history.finished_jobs(pool, run.days).exists():
            span = counted(run.days, "day")
            raise ValidationError({"pool": f"No job of the last {span} has run to its end there."})
    else:
        raise ValidationError("Give either a pool or a trace's file.")
    variations.choose(run, node, more_nodes, quotas, preemption)
    if pool and run.has_changes:
        policies = [*policies, variations.base_policy(pool)]
    run.policies = [name for name in POLICIES if name in policies or not policies]
    return runs.start(run)


def delete(run: Replay, *, by: User) -> None:
    if run.by_id != by.pk:
        require_admin(by, "delete another user's replay")
    run.delete()


def work(run: Replay, progress: runs.Progress) -> dict[str, Any]:
    rows = []
    if run.trace is not None:
        try:
            workload = _read(run.trace)
        except swf.BadTrace as error:
            raise runs.RunFailed(f"The trace cannot be used. {error}") from None
    elif run.pool and run.days:
        workload, starts = history.workload(run.pool, run.days)
        rows.append({"policy": ACTUAL, **figures(workload, starts)})
    else:
        raise runs.RunFailed("Its pool has been deleted.")
    trials: list[tuple[dict[str, Any], Workload]] = [
        ({"policy": p}, workload) for p in run.policies
    ]
    if run.pool:
        base = {"policy": variations.base_policy(run.pool)}
        trials += [(base | keys, each) for keys, each in variations.workloads(run, workload)]
    for done, (keys, varied) in enumerate(trials):
        # A site's rules are written for its own jobs, not for a stranger's trace.
        chain = PoolChain(keys["policy"], site_plugins() if run.pool else ())
        report = _each_second(progress, done, len(trials))
        try:
            rows.append({**keys, **replay(chain, varied, report)})
        except PluginError as error:
            raise runs.RunFailed(f"{error}.") from error
    return {"result": {"rows": rows, "notes": list(workload.notes)}}


def _read(trace: bytes | memoryview) -> Workload:
    return swf.read(bytes(trace), max_bytes=settings.SHUNTER_MAX_BODY_MB << 20)


def _each_second(progress: runs.Progress, done: int, count: int) -> Callable[[float], None]:
    is_due = timer(0)

    def report(share: float) -> None:
        nonlocal is_due
        if is_due():
            progress((done + share) / count)
            is_due = timer(1)

    return report
