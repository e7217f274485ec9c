"""`shunter submit`."""

import sys
from typing import Annotated, Literal

import typer

from shunter.cli import terminal
from shunter.cli.jobs import executors, following, job_context, options, sbatch, scripts, wording
from shunter.cli.jobs.why import show_suggestions
from shunter.client import Client
from shunter.client.shapes import Job, JobFields

REQUESTED_WAITS = ("held", "not_before")
"""The reason codes that --hold and --begin ask for, which need no warning."""


def submit(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="SCRIPT|COMMAND", help="With its arguments. - is standard input."),
    ] = None,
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
    array: Annotated[
        str | None, typer.Option(metavar="INDEXES", help="A job for each: 0-99, 1,3,5-9%2.")
    ] = None,
    after: Annotated[
        list[str] | None, typer.Option(metavar="IDS", help="Jobs or arrays to wait for: 7,8,a3.")
    ] = None,
    after_outcome: Annotated[
        Literal["success", "failure", "any"] | None,
        typer.Option(metavar="HOW", help="Their ending: success (default), failure or any."),
    ] = None,
    retries: Annotated[
        int | None, typer.Option(metavar="N", help="More tries, if it fails or is lost.")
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
        dataset=dataset,
        workdir=chdir,
        held=hold or None,
    )
    if after:
        given |= options.read(sbatch.parse_after, ",".join(after), "--after")
    script = scripts.of(words or [])
    batch = sbatch.SbatchScript(script.source, script.name)
    job = JobFields(name=script.name) | batch.request(given)
    job["command"] = script.command(batch.variables(job))
    job["workdir"] = job_context.folder(job.get("workdir", ""))

    client = Client()
    chosen = executors.choose_pool(client, job.get("pool"))
    job["pool"] = chosen["name"]
    ignored = batch.warnings(uses_sbatch=executors.submits_with_sbatch(chosen))
    for warning in (*script.warnings(), *ignored):
        terminal.warn(warning)
    exports = [*([] if clean_env else batch.exports), *(env or [])]
    job["env"] = job_context.environment(exports, token=client.address.token)

    with options.errors_named_by_option():
        if dry_run:
            _preview(client, job, as_json=as_json)
            return
        submitted = client.submit(key=key, **job)
    if wait:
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


def _preview(client: Client, job: JobFields, *, as_json: bool) -> None:
    forecast = client.preview(**job)
    if as_json:
        terminal.show_json({**forecast, "request": {k: v for k, v in job.items() if k != "env"}})
        return
    terminal.show(f"Not submitted. It would ask {wording.request(job)}.")
    terminal.show(terminal.Styled(wording.forecast_sentence(forecast), "bold"))
    show_suggestions(forecast)


def _confirmation(job: Job) -> str:
    what = "array" if job["array_id"] else "job"
    return f"Submitted {what} {wording.submission_id(job)} to {job['pool']}."
