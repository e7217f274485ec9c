"""The only part of the command line that tells one kind of pool from another."""

import os

from core.words import listed
from shunter.client import Client
from shunter.client.shapes import Job, Pool
from shunter.errors import ShunterError


def grants_leases(pool: Pool) -> bool:
    """A 0.1.0 server does not say what a pool can do, so there its executor tells."""
    return not pool.get("runs_commands", pool["executor"] != "lease")


def submits_with_sbatch(pool: Pool) -> bool:
    """Whether the pool passes on `#SBATCH` options that Shunter has no field for."""
    return pool["executor"] == "slurm"


def external_name(job: Job) -> str:
    """What the outside system that runs the job calls it, as in "Slurm's 7_3", or ""."""
    slurm = job.get("slurm")
    return f"Slurm's {slurm['id']}" if slurm and slurm["id"] else ""


def external_account(job: Job) -> str:
    """The account that the job runs as in an outside system, or ""."""
    slurm = job.get("slurm")
    return (slurm and slurm["account"]) or ""


def is_suspended(job: Job) -> bool:
    """Whether an outside system has paused it. Its state is still `running`."""
    slurm = job.get("slurm")
    return bool(job["state"] == "running" and slurm and slurm.get("suspended"))


def choose_pool(client: Client, name: str | None, *, for_lease: bool = False) -> Pool:
    """Find the named pool, or else SHUNTER_DEFAULT_POOL, `default`, or the only suitable one."""
    pools = {pool["name"]: pool for pool in client.pools()}
    suitable = [each for each, pool in pools.items() if grants_leases(pool) == for_lease]
    if not name and not for_lease:
        fallback = "default" if "default" in suitable else ""
        name = os.environ.get("SHUNTER_DEFAULT_POOL") or fallback
    if not name and len(suitable) == 1:
        name = suitable[0]
    if name in suitable:
        return pools[name]
    if name in pools:
        kind, command = ("runs its jobs", "submit") if for_lease else ("grants leases", "lease")
        raise ShunterError(f"The pool {name} {kind}. Use `shunter {command}`.")
    choice = f"--pool takes {listed(suitable, max_items=10)}."
    lack = f"No pool {'grants leases' if for_lease else 'runs jobs'} yet."
    raise ShunterError(f"There is no pool {name}. " * bool(name) + (choice if suitable else lack))
