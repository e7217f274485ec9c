"""Submits a batch script: sbatch [OPTION]... [SCRIPT [ARGUMENT]...]"""

import sys
from pathlib import Path

from scheduler.sbatch import directives
from scheduler.sbatch import options as sbatch_options
from scheduler.sbatch.options import Options
from scheduler.sbatch.request import exported, with_default_output
from shunter.cli import terminal
from shunter.cli.jobs import executors, job_context, scripts
from shunter.cli.jobs import wording as own_wording
from shunter.cli.jobs.batch import Batch
from shunter.cli.jobs.scripts import Script
from shunter.client.shapes import Job, JobFields
from shunter.common.command_lines import BadOption
from shunter.errors import Refused, ShunterError
from shunter.shims import say, wording
from shunter.shims.site import Site

SYNTAX = sbatch_options.SYNTAX
FAILED = "Batch job submission failed"


def run(arguments: list[str]) -> int:
    typed, words = SYNTAX.split(arguments)
    batch = Batch(_script(typed, words), typed)
    for problem in batch.lines.unreadable:
        raise BadOption(f"{batch.script.name}:{problem.line}: {problem.text}")
    batch.options = with_default_output(batch.options, is_array="array" in batch.options)
    site = Site()
    fields = job_fields(site, batch)
    try:
        if "test-only" in batch.options:
            return _test(site, batch, fields)
        job = site.client.submit(**fields)
    except Refused as refusal:
        raise refused(FAILED, refusal) from None
    for warning in batch.located(job.get("warnings", [])):
        say("sbatch", f"warning: {warning}")
    withdraw_if_it_never_fits(site, job, FAILED)
    if "parsable" in batch.options:
        print(job["id"], flush=True)
    elif "quiet" not in batch.options:
        print(f"Submitted batch job {job['id']}", flush=True)
    return _wait(site, job) if "wait" in batch.options else 0


def job_fields(site: Site, batch: Batch) -> JobFields:
    pool, token = site.pool(batch.pool), site.client.address.token
    given, passed_on = JobFields(pool=pool["name"]), executors.submits_with_sbatch(pool)
    if site.client.address.shares_files:
        return batch.fields(given, token=token, passed_on=passed_on)
    terminal.warn(job_context.NOT_SHARED)
    batch.script = batch.script.on_another_machine(with_this_folder=False)
    exports = job_context.named_only(exported(batch.options))
    job = batch.fields(given, token=token, passed_on=passed_on, exports=exports)
    return job_context.without_this_machine(job, batch.options.get("chdir", ""))


def refused(opening: str, refusal: Refused) -> ShunterError:
    return ShunterError(f"{opening}: {str(refusal).replace('sbatch: ', '')}")


def withdraw_if_it_never_fits(site: Site, job: Job, opening: str) -> None:
    """Refuse the job, as Slurm does. Shunter would let it wait for a node, and a tool with it."""
    if job["reason"] and job["reason"]["code"] == "never_fits":
        if job["array_id"]:
            site.client.cancel_array(job["array_id"])
        else:
            site.client.cancel(job["id"])
        raise ShunterError(
            f"It {own_wording.reason(job)}.\n"
            f"{opening}: Requested node configuration is not available"
        )


def _script(typed: Options, words: list[str]) -> Script:
    if ":" in words[:1]:
        raise ShunterError("`:` makes a heterogeneous job (hetjob), which Shunter cannot run.")
    if "wrap" in typed:
        if words:
            raise ShunterError("Script arguments not permitted with --wrap option")
        # The empty command ends the part in which #SBATCH lines would count.
        return Script("wrap", f"#!/bin/sh\n:\n{typed['wrap']}\n")
    file = Path(words[0]) if words else None
    try:
        with file.open("rb") if file else sys.stdin.buffer as source:
            content = source.read(scripts.MAX_BYTES + 1)
    except OSError:
        raise ShunterError(f"Unable to open file {file}") from None
    script = scripts.of_content(content, file, words[1:])
    if not (script.source.lstrip().startswith("#!") or directives.has_any(script.source)):
        raise ShunterError("This does not look like a batch script. It must begin with #!.")
    return script if file else script._replace(name="sbatch")


def _test(site: Site, batch: Batch, fields: JobFields) -> int:
    preview = site.client.preview(**fields)
    for warning in batch.located(preview.get("warnings", [])):
        say("sbatch", f"warning: {warning}")
    size = fields | preview["request"]
    if not preview["expected_start"]:
        say("sbatch", own_wording.forecast_sentence(preview))
        return int("never fit" in preview["forecast_note"])
    start, cpus = wording.moment(preview["expected_start"]), size["cpus"] * size["nodes"]
    say("sbatch", f"Job to start at {start} using {cpus} processors in partition {size['pool']}")
    return 0


def _wait(site: Site, first: Job) -> int:
    """Return the highest exit code of the job or its array. An ending without one counts as 1."""
    jobs = site.client.jobs(array=first["array_id"], brief=True) if first["array_id"] else [first]
    ended = [site.client.wait(job_id) for job_id in [job["id"] for job in jobs]]
    return max(
        int(job["state"] != "succeeded")
        if job["signal"] or not job["exit_code"]
        else job["exit_code"]
        for job in ended
    )
