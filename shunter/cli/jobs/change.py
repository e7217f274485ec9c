"""`shunter change`."""

from shunter.cli import terminal
from shunter.cli.jobs import following, options, wording
from shunter.client import Client
from shunter.common import amounts
from shunter.errors import BadInput


def change(
    job: options.JobId,
    pool: options.PoolName = None,
    name: options.Name = None,
    nodes: options.Nodes = None,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    gpus: options.Gpus = None,
    time: options.Time = None,
    priority: options.Priority = None,
    labels: options.Labels = None,
    begin: options.Begin = None,
    after: options.After = None,
    after_outcome: options.AfterOutcome = None,
    retries: options.Retries = None,
    retry_on: options.RetryOn = None,
    preemptible: options.Preemptible = None,
    checkpoint_signal: options.CheckpointSignal = None,
    warning_signal: options.WarningSignal = None,
    warning_before: options.WarningBefore = None,
    grace: options.OwnGrace = None,
    as_json: options.Json = False,
) -> None:
    """Change a queued job, as `why` may suggest, or a running job's --time."""
    given = options.fields(
        pool=pool,
        name=name,
        nodes=nodes,
        cpus=cpus,
        memory_mb=memory,
        gpus=gpus,
        time_limit_s=time,
        priority=priority,
        labels=labels,
        not_before=begin,
        after_outcome=after_outcome,
        retries=retries,
        retry_on=retry_on,
        preemptible=preemptible,
        checkpoint_signal=checkpoint_signal,
        warning_signal=warning_signal,
        warning_before_s=warning_before,
        grace_s=grace,
    )
    if after:
        awaited, client = options.awaited(after), Client()
        arrays = (following.jobs_of(client, amounts.Id(n, True)) for n in awaited["after_arrays"])
        given["after"] = [*awaited["after"], *(job["id"] for jobs in arrays for job in jobs)]
    if not given:
        raise BadInput("Say what to change, such as `--time 30m`.")
    with options.errors_named_by_option():
        changed = Client().change(options.job_id(job), **given)
    for warning in changed.get("warnings", []):
        terminal.warn(warning)
    if as_json:
        terminal.show_json(changed)
    else:
        terminal.show(f"{wording.title(changed)} now asks {wording.request(changed)}.")
