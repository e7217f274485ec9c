"""The server as Slurm's commands see it: partitions for pools, and Unix names for users."""

import os
import re
import signal
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

from scheduler.sbatch.dependencies import JobId, job_id
from shunter.cli.jobs import executors
from shunter.client import Client
from shunter.client.shapes import Job, Me, Pool, may_be_found
from shunter.common.unix_accounts import own_account
from shunter.errors import Refused, ShunterError
from shunter.node.job_folder import JobFolder
from shunter.shims import wording
from topology.fabric import hostlist

IDS_PER_CALL = 200
MAX_IDS = 100_000
MAX_LOST = 1000
RECENT_S = 300
"""squeue lists an ended job for this long, if its state is asked for."""


class Site:
    """Inside a job, it uses the job's own token, unless SHUNTER_TOKEN gives another."""

    def __init__(self) -> None:
        folder = JobFolder.of_this_job()
        own = folder and not os.environ.get("SHUNTER_TOKEN") and folder.allocation()
        self.client = Client(own["url"], own["token"]) if own and own["token"] else Client()
        self.own_pool = os.environ.get("SHUNTER_POOL") if own and own["token"] else None

    @cached_property
    def me(self) -> Me:
        return self.client.me()

    @cached_property
    def login(self) -> str:
        return own_account().pw_name

    def outlast_own_job(self) -> None:
        """Have a command that may stop the job that it runs in finish its work, and exit with 0."""
        if JobFolder.of_this_job():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def pool(self, partition: str | None = None) -> Pool:
        try:
            return executors.choose_pool(self.client, partition or self.own_pool)
        except ShunterError as error:
            if type(error) is not ShunterError:
                raise
            opening = f"invalid partition specified: {partition}\n" if partition else ""
            raise ShunterError(opening + str(error).replace("--pool", "--partition")) from None

    def owner_called(self, user: str) -> str:
        """Return the Shunter user for a name. The caller's own Unix name stands for its token's."""
        return self.me["username"] if user in (self.login, str(os.getuid())) else user

    def user_of(self, job: Job) -> str:
        if job["owner"] == self.me["username"]:
            return self.login
        return job["owner"] or executors.external_account(job) or "(null)"

    def jobs_named(self, ids: Collection[JobId], **filters: Any) -> list[Job]:
        """Return the jobs that exist of these. An array's first job stands for all of it."""
        words, found = list(map(str, ids)), dict[int, Job]()
        for start in range(0, len(words), IDS_PER_CALL):
            some = ",".join(words[start : start + IDS_PER_CALL])
            found |= {job["id"]: job for job in self.client.jobs(ids=some, sort="id", **filters)}
        return list(found.values())

    def unfinished_jobs(self, **filters: Any) -> list[Job]:
        """Return those that wait, in their order, and then those that run or may yet be found."""
        filters["brief"] = True
        # In this order, so that a job that moves on between two calls is not missed.
        jobs = [
            *self.client.jobs(state="queued", sort="turn", **filters),
            *self.client.jobs(state="running", sort="id", **filters),
            *filter(may_be_found, self.client.jobs(limit=MAX_LOST, state="lost", **filters)),
        ]
        return list({job["id"]: job for job in jobs}.values())

    def act_on_all(self, call: Callable[..., int], jobs: Sequence[Job]) -> None:
        """Act on the jobs in as few calls as will do, and on those that wait first."""
        members = Counter(job["array_id"] for job in jobs if job.get("array_job_id"))
        whole = {
            n for n, count in members.items() if count == self.client.count(array=n, state="active")
        }
        ordered = sorted(jobs, key=lambda job: job["state"] != "queued")
        names = (
            f"a{j['array_id']}" if j["array_id"] in whole else wording.full_id(j) for j in ordered
        )
        words = list(dict.fromkeys(names))
        for start in range(0, len(words), IDS_PER_CALL):
            call(ids=",".join(words[start : start + IDS_PER_CALL]))

    def may_change(self, job: Job) -> bool:
        is_mirrored = bool(job["slurm"] and job["slurm"]["mirrored"])
        return (self.me["is_admin"] or job["owner"] == self.me["username"]) and not is_mirrored

    def owner_filter(self, users: Collection[str]) -> dict[str, Any]:
        """Return what the server can do of a choice of users."""
        return {"owner": self.owner_called(min(users)) if len(users) == 1 else None}


def listed(text: str | None) -> list[str]:
    return [each for each in re.split(r"[,\s]+", text or "") if each]


def job_ids(words: Iterable[str]) -> list[JobId]:
    """Parse `12`, `12_3` and `12_[1-3,7]`, with or without commas between them."""
    found: list[JobId] = []
    for word in words:
        try:
            found += map(job_id, hostlist.expand(re.sub(r"%[0-9]+\]", "]", word), limit=MAX_IDS))
        except ValueError:
            raise ShunterError(f"Invalid job id: {word}") from None
    return found


def attempt(action: Callable[[], object], on_refusal: Callable[[Refused], None]) -> bool:
    """Do something to one of several jobs. A refusal is reported, and does not stop the rest."""
    try:
        action()
    except Refused as refusal:
        if refusal.status == 401:
            raise
        on_refusal(refusal)
        return False
    return True
