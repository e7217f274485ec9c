"""srun outside a job: it gets a job for the length of its command, or enters a running one."""

import sys
from functools import partial

from scheduler.sbatch.options import Options, as_arguments
from shunter.cli.jobs import scripts, sessions
from shunter.cli.jobs.batch import Batch
from shunter.errors import Refused, ShunterError
from shunter.shims import say, sbatch
from shunter.shims.site import Site, job_ids
from shunter.shims.srun_options import OF_BOTH, OF_THE_JOB, OF_THE_STEP

FAILED = "Unable to allocate resources"


def run(typed: Options, command: list[str]) -> int:
    site, has_terminal = Site(), "pty" in typed and sys.stdin.isatty()
    if "jobid" in typed:
        return _enter(site, typed, command, has_terminal=has_terminal)
    if "immediate" in typed:
        raise ShunterError("--immediate works only inside a job. `sbatch --test-only` forecasts.")
    of_job = {o: value for o, value in typed.items() if o in OF_BOTH.values | OF_THE_JOB.values}
    of_step = {o: value for o, value in typed.items() if o in OF_THE_STEP.values}
    batch = Batch(scripts.Script(scripts.name_of(command[:1]), ""), of_job, reads_variables=False)
    session = sessions.Session(site.client, partial(say, "srun"), sessions.RECONNECT_S)
    session.check = partial(sbatch.withdraw_if_it_never_fits, site, opening=FAILED)
    fields, step = sbatch.job_fields(site, batch), ["srun", *as_arguments(of_step), "--", *command]
    try:
        return session.run(site.pool(fields["pool"]), fields, step, has_terminal=has_terminal)
    except Refused as refusal:
        raise sbatch.refused(FAILED, refusal) from None


def _enter(site: Site, typed: Options, command: list[str], *, has_terminal: bool) -> int:
    if len(jobs := site.jobs_named(job_ids([typed["jobid"]]))) > 1:
        jobs = [job for job in jobs if str(job["id"]) == typed["jobid"]]
    if not jobs:
        raise ShunterError(
            f"Unable to confirm allocation for job {typed['jobid']}: Invalid job id specified"
        )
    [job], step = jobs, {option: value for option, value in typed.items() if option != "jobid"}
    if job.get("launch") == "once" or job.get("sbatch") is not None:
        command = ["srun", *as_arguments(step), "--", *command]
    elif others := step.keys() - {"pty", "overlap"}:
        raise ShunterError(
            f"Job {job['id']} is no Slurm script, so --{min(others)} cannot be kept."
        )
    return sessions.attach(site.client, job["id"], command, has_terminal=has_terminal)
