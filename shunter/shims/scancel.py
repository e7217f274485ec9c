"""Cancels or signals jobs: scancel [OPTION]... [ID]..."""

import signal
from collections.abc import Callable
from functools import partial

from scheduler.sbatch.options import Options
from shunter.client.shapes import Job, is_final
from shunter.common import amounts
from shunter.common.command_lines import Syntax
from shunter.errors import Refused, ShunterError
from shunter.shims import complain, say, selection, wording
from shunter.shims.site import Site, attempt, job_ids, listed

SYNTAX = Syntax(
    "account/A= batch/b full/f hurry/H jobname= name/n= me nodelist/w= partition/p= qos/q=",
    "quiet/Q signal/s= state/t= user/u= verbose/v clusters/M= cluster=",
)
FILTERS = {"account", "name", "me", "nodelist", "partition", "qos", "state", "user"}


def run(arguments: list[str]) -> int:
    options, words = SYNTAX.anywhere(arguments)
    if "jobname" in options:
        options["name"] = options["jobname"]
    if not (words or options.keys() & FILTERS):
        raise ShunterError("No job identification provided")
    if steps := [word for word in words if "." in word and not word.endswith(".batch")]:
        raise ShunterError(f"Shunter cannot reach the single step {steps[0]}. Signal its srun.")
    if any(word.endswith(".batch") for word in words):
        options["batch"] = ""
    number, site = _signal(options), Site()
    site.outlast_own_job()
    jobs = _jobs(site, options, [word.removesuffix(".batch") for word in words])
    for job in jobs if "verbose" in options else ():
        what = f"Signal {number} to" if number else "Terminating"
        say("scancel", f"{what} job {wording.full_id(job)}")
    if number:
        to = "all" if "full" in options else "script" if "batch" in options else "steps"
        act: Callable[[int], Job] = partial(site.client.signal, signal=number, to=to)
    else:
        site.act_on_all(site.client.cancel_all, list(filter(site.may_change, jobs)))
        # The server says why each of the others cannot be cancelled.
        jobs, act = [job for job in jobs if not site.may_change(job)], site.client.cancel
    done = [attempt(partial(act, job["id"]), partial(_report, job)) for job in jobs]
    return int(not all(done))


def _signal(options: Options) -> int | None:
    """Return the signal to send, or None to cancel."""
    try:
        number = amounts.signal_number(options.get("signal", "KILL"))
    except ValueError:
        raise ShunterError(f"Unknown job signal: {options['signal']}") from None
    return None if number == signal.SIGKILL else number


def _jobs(site: Site, options: Options, words: list[str]) -> list[Job]:
    if words:
        jobs = [job for job in site.jobs_named(job_ids(words)) if not is_final(job)]
    else:
        # Without ids or a user, Slurm goes through the jobs that the caller may cancel.
        users = selection.users(site, options) or ([] if site.me["is_admin"] else [site.login])
        jobs = site.unfinished_jobs(**site.owner_filter(users))
    states = wording.states_named(listed(options.get("state")))
    return [
        j
        for j in selection.matching(site, jobs, options)
        if not states or wording.state(j) in states
    ]


def _report(job: Job, refusal: Refused) -> None:
    why = "Access/permission denied" if refusal.status == 403 else refusal
    complain("scancel", f"Kill job error on job id {wording.full_id(job)}: {why}")
