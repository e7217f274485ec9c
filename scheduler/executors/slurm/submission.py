"""Calling sbatch for one job, as the account that it may run as."""

import os
import pwd
import subprocess

from scheduler.executors.environment import DEFAULTS, array_variables, variables
from scheduler.executors.slurm.commands import Account, Commands
from scheduler.executors.slurm.formats import sbatch
from scheduler.executors.slurm.script_options import options_for
from scheduler.models import Cluster, Job
from scheduler.queries import unix_accounts
from scheduler.sbatch import directives
from shunter.common.unix_accounts import SYSTEM_PATH, identity, own_account


class NoAccount(Exception):
    """The job has no Unix account to be submitted as. The text is its reason."""


def account_for(job: Job) -> Account:
    """Choose the account by the rules for a node, with the `slurm` worker as its worker."""
    submitter, is_root = unix_accounts.submitter(job.owner_id), os.geteuid() == 0
    if submitter.account and (is_root or submitter.account == own_account().pw_name):
        try:
            account = pwd.getpwnam(submitter.account)
        except KeyError:
            raise NoAccount("its submitter's Unix account is unknown where sbatch runs") from None
        if account.pw_uid == 0:
            raise NoAccount("its submitter's Unix account is root")
        return account
    if submitter.standing in unix_accounts.may_be_the_worker(job.pool, is_root):
        return own_account()
    if is_root:
        raise NoAccount("its submitter has no Unix account; an admin must map one to them")
    raise NoAccount(
        "it would go to Slurm under Shunter's own account; an admin must mark the pool as "
        "trusted, or run the `slurm` worker as root and map accounts"
    )


def folder_of(job: Job, account: Account) -> str:
    return job.workdir or account.pw_dir


def name_of(job: Job) -> str:
    return job.name or f"shunter-{job.pk}"


def submit(
    commands: Commands, cluster: Cluster, job: Job, account: Account, marker: str
) -> "subprocess.CompletedProcess[bytes]":
    """Run sbatch. The script and environment stay out of its arguments, which anyone can read."""
    options = _options(cluster, job, account)
    environment = _environment(job, account) | sbatch.variables(options)
    environment |= sbatch.limit_variables(job.rlimits or {})
    with os.fdopen(os.memfd_create("environment"), "w+b") as file:
        file.writelines(f"{k}={v}\0".encode() for k, v in environment.items())
        file.seek(0)
        # Without `--export=ALL`, Slurm 26.05 would give the job none of the file.
        ours = {"comment": marker, "export": "ALL", "export-file": file.fileno()}
        command = ["sbatch", *sbatch.arguments(options | ours)]
        return commands.run(
            command,
            account,
            input=_script(job),
            pass_fds=[file.fileno()],
            # sbatch passes on its own umask.
            umask=-1 if job.umask is None else job.umask,
        )


def _script(job: Job) -> bytes:
    header = directives.header(job.command)
    return sbatch.script(header, job.command.split("\n")[len(header) :]).encode()


def _options(cluster: Cluster, job: Job, account: Account) -> dict[str, object]:
    interval_s = cluster.profile_database and job.profile_interval_s
    return options_for(job) | {
        "partition": job.pool.partition,
        "job-name": name_of(job),
        "time": sbatch.minutes(job.time_limit_s),
        "chdir": folder_of(job, account),
        "profile": interval_s and "task",
        "acctg-freq": interval_s and f"task={interval_s}",
        # Only Shunter runs a job again, and only where that was asked for.
        "no-requeue": True,
        "ignore-pbs": True,
        "parsable": True,
    }


def _environment(job: Job, account: Account) -> dict[str, str]:
    # A job that was submitted from within another would otherwise take on that one's allocation.
    own = {name: value for name, value in job.env.items() if not name.startswith("SLURM_")}
    ours = variables(job, job.pool) | array_variables(job)
    return {"PATH": SYSTEM_PATH} | DEFAULTS | identity(account) | own | ours
