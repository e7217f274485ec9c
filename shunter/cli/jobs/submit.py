"""`shunter submit`."""

import os
import sys
from typing import Annotated, Literal

import typer

from scheduler.sbatch import request
from scheduler.sbatch.directives import has_any
from shunter.cli import terminal
from shunter.cli.jobs import (
    batch,
    executors,
    following,
    job_context,
    options,
    origin,
    scripts,
    uploading,
    wording,
)
from shunter.cli.jobs.why import show_suggestions
from shunter.client import Client
from shunter.client.shapes import Job, JobFields, Pool
from shunter.common import process_limits

REQUESTED_WAITS = ("held", "not_before")
"""The reason codes that --hold and --begin ask for, which need no warning."""


def submit(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="SCRIPT|COMMAND", help="With its arguments. - is standard input."),
    ] = None,
    pool: options.PoolName = None,
    name: options.Name = None,
    image: Annotated[
        str | None, typer.Option("--image", metavar="IMAGE", help="To run it in, on Kubernetes.")
    ] = None,
    nodes: options.Nodes = None,
    cpus: options.Cpus = None,
    memory: options.Memory = None,
    gpus: options.Gpus = None,
    time: options.Time = None,
    priority: options.Priority = None,
    labels: options.Labels = None,
    begin: options.Begin = None,
    array: Annotated[
        str | None, typer.Option(metavar="INDEXES", help="A job for each: 0-99, 1,3,5-9%2.")
    ] = None,
    after: options.After = None,
    after_outcome: options.AfterOutcome = None,
    retries: options.Retries = None,
    retry_on: options.RetryOn = None,
    preemptible: options.Preemptible = None,
    checkpoint_signal: options.CheckpointSignal = None,
    warning_signal: options.WarningSignal = None,
    warning_before: options.WarningBefore = None,
    grace: options.OwnGrace = None,
    launch: Annotated[
        Literal["each_node", "once"] | None,
        typer.Option(metavar="HOW", help="On several nodes: each_node, or once on the first."),
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="One that it reads.")] = None,
    chdir: Annotated[
        str | None, typer.Option("--chdir", "-D", metavar="FOLDER", help="If not this one.")
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=VALUE]", help="Set or pass on a variable. Repeatable."),
    ] = None,
    clean_env: Annotated[
        bool, typer.Option("--clean-env", help="Pass on only what --env names.")
    ] = False,
    upload: Annotated[
        bool, typer.Option("--upload", help="Send this folder, less what git ignores, to run in.")
    ] = False,
    mail_type: Annotated[
        str | None, typer.Option(metavar="WHEN", help="When to mail you: END,FAIL, ALL or NONE.")
    ] = None,
    link: options.Link = None,
    meta: options.Meta = None,
    no_ci: options.NoCi = False,
    hold: Annotated[bool, typer.Option("--hold", help="Submit it on hold.")] = False,
    key: Annotated[
        str, typer.Option(metavar="TEXT", help="With the same key, a repeat gives the same job.")
    ] = "",
    wait: Annotated[
        bool, typer.Option("--wait", "-W", help="Stream its output, and exit with its status.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say when it would start, and submit nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Submit a script or a command, to run in this folder and environment.

    Options go before it, and win over the script's #SBATCH lines.
    """
    given = options.fields(
        pool=pool,
        name=name,
        image=image,
        nodes=nodes,
        cpus=cpus,
        memory_mb=memory,
        gpus=gpus,
        time_limit_s=time,
        priority=priority,
        labels=labels,
        not_before=begin,
        array=array,
        after_outcome=after_outcome,
        retries=retries,
        retry_on=retry_on,
        preemptible=preemptible,
        checkpoint_signal=checkpoint_signal,
        warning_signal=warning_signal,
        warning_before_s=warning_before,
        grace_s=grace,
        launch=launch,
        dataset=dataset,
        workdir=chdir,
        mail_type=mail_type,
        held=hold or None,
    )
    given |= origin.typed(link, meta)
    if after:
        given |= options.awaited(after)
    script, client = scripts.of(words or []), Client()
    is_remote = upload or not client.address.shares_files
    if is_remote:
        script = script.on_another_machine(with_this_folder=upload)
    slurms = batch.Batch(script, {}, reads_variables=has_any(script.source))
    chosen = executors.choose_pool(client, given.get("pool") or slurms.pool)
    given["pool"] = chosen["name"]
    for warning in script.warnings():
        terminal.warn(warning)
    exports = [*([] if clean_env else request.exported(slurms.options)), *(env or [])]
    exports = job_context.named_only(exports) if is_remote else exports
    if in_container := image or chosen.get("runs_images"):
        job = _container_job(script, given, client, env or [])
    elif batch.is_for_slurm(script):
        job = _slurm_job(slurms, given, chosen, client, exports)
    else:
        job = _plain_job(script, given, chosen, client, exports)
        for skipped in slurms.lines.skipped:
            terminal.warn(f"{script.name}:{skipped.line}: {skipped.text}")
    if is_remote and not in_container:
        job = job_context.without_this_machine(job, chdir or slurms.options.get("chdir", ""))
        terminal.note(job_context.NO_VARIABLES if upload else job_context.NOT_SHARED)

    with options.errors_named_by_option():
        if dry_run or "test-only" in slurms.options:
            _preview(client, job, slurms, as_json=as_json)
            return
        if upload:
            job["upload"] = uploading.send(client, key)
        # A repeat with a key must ask for the same, so there only the job's own variables count.
        variables = {} if no_ci else job["env"] if key else os.environ
        submitted = origin.submit(client, job, origin.from_ci(variables), key=key)
    for warning in slurms.located(submitted.get("warnings", [])):
        terminal.warn(warning)
    if wait or "wait" in slurms.options:
        terminal.note(_confirmation(submitted))
        raise typer.Exit(following.wait_for(client, submitted, as_json=as_json))
    if as_json:
        terminal.show_json(submitted)
    else:
        terminal.show(
            _confirmation(submitted) if sys.stdout.isatty() else wording.submission_id(submitted)
        )
    if (reason := submitted["reason"]) and reason["code"] not in REQUESTED_WAITS:
        terminal.warn(f"It cannot start yet: {wording.reason_and_remedy(submitted)}")


def _plain_job(
    script: scripts.Script, given: JobFields, pool: Pool, client: Client, exports: list[str]
) -> JobFields:
    job = JobFields(name=script.name, nodes=1, cpus=1, gpus=0) | given
    job["command"], job["workdir"] = script.command(), job_context.folder(given.get("workdir", ""))
    job["env"] = job_context.environment(exports, token=client.address.token)
    if "controls_processes" in pool:  # A 0.1.0 server would refuse these.
        job |= JobFields(umask=process_limits.current_umask(), rlimits=job_context.limits())
    return job


def _container_job(
    script: scripts.Script, given: JobFields, client: Client, exports: list[str]
) -> JobFields:
    """This folder and its environment would mean nothing in a container, so they stay here."""
    job = JobFields(name=script.name, nodes=1, cpus=1, gpus=0) | given
    job["command"] = script.command_elsewhere()
    job["env"] = job_context.environment(exports, token=client.address.token)
    return job


def _slurm_job(
    slurms: batch.Batch, given: JobFields, pool: Pool, client: Client, exports: list[str]
) -> JobFields:
    passed_on = executors.submits_with_sbatch(pool)
    job = slurms.fields(given, token=client.address.token, passed_on=passed_on, exports=exports)
    if "launch" not in given and not passed_on and slurms.needs_each_node(given):
        job["launch"] = "each_node"
        terminal.warn(
            f"{slurms.script.name} runs on each node, since it calls none of srun, mpirun, mpiexec "
            "and scontrol. With `--launch once` it runs only on the first, as in Slurm."
        )
    return job


def _preview(client: Client, job: JobFields, slurms: batch.Batch, *, as_json: bool) -> None:
    forecast = client.preview(**job)
    for warning in slurms.located(forecast.get("warnings", [])):
        terminal.warn(warning)
    indexes = JobFields(array=slurms.options["array"]) if "array" in slurms.options else JobFields()
    job = indexes | job | forecast.get("request", JobFields())
    if as_json:
        terminal.show_json({**forecast, "request": {k: v for k, v in job.items() if k != "env"}})
        return
    terminal.show(f"Not submitted. It would ask {wording.request(job)}.")
    terminal.show(terminal.Styled(wording.forecast_sentence(forecast), "bold"))
    show_suggestions(forecast)


def _confirmation(job: Job) -> str:
    what = "array" if job["array_id"] else "job"
    return f"Submitted {what} {wording.submission_id(job)} to {job['pool']}."
