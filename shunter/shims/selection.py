"""The options by which squeue, sacct and scancel choose jobs."""

from collections.abc import Callable, Iterable

from scheduler.sbatch import values
from scheduler.sbatch.options import Options
from shunter.client.shapes import Job
from shunter.common import amounts
from shunter.errors import ShunterError
from shunter.shims import wording
from shunter.shims.site import Site, listed

Reader = Callable[[Job], object]
BY_VALUE: dict[str, Reader] = {
    "name": wording.name,
    "partition": lambda job: job["pool"],
    "account": lambda job: wording.option(job, "account"),
    "qos": lambda job: wording.option(job, "qos"),
}


def users(site: Site, options: Options) -> list[str]:
    return [site.login] if "me" in options else listed(options.get("user") or options.get("users"))


def matching(site: Site, jobs: Iterable[Job], options: Options) -> list[Job]:
    found = list(jobs)
    if owners := set(map(site.owner_called, users(site, options))):
        found = [job for job in found if job["owner"] in owners or site.user_of(job) in owners]
    for option, value in BY_VALUE.items():
        if option in options:
            found = [job for job in found if value(job) in options[option].split(",")]
    if "nodelist" in options:
        nodes = set(hosts(options["nodelist"]))
        found = [job for job in found if nodes.intersection(hosts(wording.node_list(job)))]
    return found


def hosts(text: str) -> list[str]:
    try:
        return values.hosts(text)
    except ValueError as error:
        raise ShunterError(f"Invalid hostlist: {error}") from None


def number(options: Options, option: str) -> int:
    try:
        return amounts.whole_number(options[option])
    except ValueError as error:
        raise ShunterError(f"--{option}: {error}") from None


def first_node(job: Job) -> str:
    return next(iter(hosts(wording.node_list(job))), "n/a")
