"""Lists jobs with how they ended and what they used: sacct [OPTION]..."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from scheduler.sbatch.options import Options
from shunter.cli.terminal import escape_controls
from shunter.client.shapes import Job, is_final
from shunter.common import amounts
from shunter.common.command_lines import Syntax
from shunter.errors import Refused, ShunterError
from shunter.shims import selection, wording
from shunter.shims.site import Site, job_ids, listed

SYNTAX = Syntax(
    "allocations/X allusers/a allclusters/L clusters/M= cluster= brief/b delimiter= format/o=",
    "fields= helpformat/e jobs/j= name= noheader/n parsable/p parsable2/P partition/r= state/s=",
    "starttime/S= endtime/E= user/u= uid= nodelist/N= accounts/A= account= qos/q= units=",
    "noconvert array local",
)
DEFAULT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
UNITS = "KMGT"


class Row:
    """A job or, after it, its `batch` step. That has what all of the job's processes used."""

    def __init__(self, site: Site, job: Job, unit: str, *, is_step: bool = False) -> None:
        self.site, self.job, self.unit, self.is_step = site, job, unit, is_step
        self.suffix = ".batch" * is_step

    @cached_property
    def used(self) -> dict[str, Any]:
        with suppress(Refused):
            return self.site.client.profile(self.job["id"]) if self.job["started_at"] else {}
        return {}

    def state(self) -> str:
        state = wording.state(self.job).replace("COMPLETING", "RUNNING")
        return "CANCELLED" if self.is_step and state == "TIMEOUT" else state

    def size(self, kib: int | None) -> str:
        if not kib:
            return ""
        power = UNITS.index(self.unit or "K")
        return f"{kib / 1024**power:.{2 if power else 0}f}{UNITS[power]}"

    def requested_memory(self) -> str:
        megabytes = (self.job["memory_mb"] or 0) * self.job["nodes"]
        return self.size(megabytes << 10) if self.unit else wording.memory(megabytes)


class Field(NamedTuple):
    width: int
    """A negative one is aligned to the left."""
    value: Callable[[Row], object]


def _of_both(width: int, value: selection.Reader) -> Field:
    return Field(width, lambda row: value(row.job))


def _of_job(width: int, value: selection.Reader) -> Field:
    return Field(width, lambda row: "" if row.is_step else value(row.job))


def _cpu_time_s(job: Job) -> int:
    return wording.run_time_s(job) * wording.total_cpus(job)


FIELDS = {
    "JobID": Field(-12, lambda row: wording.full_id(row.job) + row.suffix),
    "JobIDRaw": Field(-12, lambda row: f"{row.job['id']}{row.suffix}"),
    "JobName": Field(10, lambda row: "batch" if row.is_step else wording.name(row.job)),
    "Partition": _of_job(10, lambda job: job["pool"]),
    "Cluster": Field(10, lambda row: row.site.me["cluster"]),
    "User": Field(9, lambda row: "" if row.is_step else row.site.user_of(row.job)),
    "Account": _of_both(10, lambda job: wording.option(job, "account", "")),
    "QOS": _of_job(10, lambda job: wording.option(job, "qos", "")),
    "Comment": _of_job(14, lambda job: wording.option(job, "comment", "")),
    "SystemComment": _of_job(14, wording.explanation),
    "State": Field(10, Row.state),
    "Reason": _of_job(22, lambda job: wording.reason(job) if job["state"] == "queued" else "None"),
    "ExitCode": _of_both(8, wording.exit_code),
    "DerivedExitCode": _of_job(15, wording.exit_code),
    "Priority": _of_job(10, lambda job: job["effective_priority"]),
    "Restarts": _of_job(8, lambda job: job["try_number"] - 1),
    "WorkDir": _of_job(20, lambda job: job["workdir"] or ""),
    "NodeList": _of_both(15, lambda job: wording.node_list(job) or "None assigned"),
    **dict.fromkeys(["NNodes", "AllocNodes", "ReqNodes"], _of_both(8, lambda job: job["nodes"])),
    **dict.fromkeys(["AllocCPUS", "NCPUS", "ReqCPUS"], _of_both(10, wording.total_cpus)),
    **dict.fromkeys(["AllocTRES", "ReqTRES"], _of_both(10, wording.resources)),
    "NTasks": Field(8, lambda row: 1 if row.is_step else ""),
    "ReqMem": Field(10, lambda row: "" if row.is_step else row.requested_memory()),
    "MaxRSS": Field(10, lambda row: row.size(row.used.get("peak_rss_kib")) if row.is_step else ""),
    "TotalCPU": Field(10, lambda row: wording.duration(row.used.get("cpu_time_s") or 0)),
    "CPUTime": _of_both(10, lambda job: wording.duration(_cpu_time_s(job))),
    "CPUTimeRAW": _of_both(10, _cpu_time_s),
    "Submit": _of_both(19, lambda job: wording.moment(job["submitted_at"])),
    "Start": _of_both(19, lambda job: wording.moment(job["started_at"])),
    "End": _of_both(19, lambda job: wording.moment(job["finished_at"] if is_final(job) else None)),
    "Elapsed": _of_both(10, lambda job: wording.duration(wording.run_time_s(job))),
    "ElapsedRaw": _of_both(10, wording.run_time_s),
    "Timelimit": _of_job(10, lambda job: wording.duration(job["time_limit_s"])),
    "TimelimitRaw": _of_job(12, lambda j: -(-(j["time_limit_s"] or 0) // 60) or "UNLIMITED"),
}


def run(arguments: list[str]) -> int:
    options, words = SYNTAX.anywhere(arguments, joined=("jobs", "format", "fields", "name", "user"))
    if words:
        raise ShunterError(f"Unknown arguments: {words[0]}")
    if "helpformat" in options:
        print("\n".join(sorted(FIELDS)))
        return 0
    brief = "JobID,State,ExitCode" if "brief" in options else os.environ.get("SACCT_FORMAT")
    columns = [
        _column(each)
        for each in listed(options.get("format") or options.get("fields") or brief or DEFAULT)
    ]
    if (unit := options.get("units", "").upper()[:1]) not in UNITS:
        raise ShunterError(f"Invalid --units specification: {options['units']}")
    lines = [
        [str(field.value(row)) for _, field in columns] for row in _rows(Site(), options, unit)
    ]
    headings = [] if "noheader" in options else [[name for name, _ in columns]]
    widths = [field.width for _, field in columns]
    if options.keys() & {"parsable", "parsable2"}:
        for cells in [*headings, *lines]:
            ending = [""] * ("parsable2" not in options)
            print(options.get("delimiter", "|").join(map(escape_controls, [*cells, *ending])))
        return 0
    for cells in [*headings, *[["-" * abs(width) for width in widths]] * len(headings), *lines]:
        print("".join(map(_aligned, map(escape_controls, cells), widths)))
    return 0


def _column(text: str) -> tuple[str, Field]:
    """Parse `JobName%-30`. The beginning of a name is enough."""
    found = re.fullmatch(r"(\w+)(?:%(-?[0-9]{1,4}))?", text)
    typed = found[1].lower() if found else "?"
    names = sorted((name for name in FIELDS if name.lower().startswith(typed)), key=len)
    if not (found and names):
        raise ShunterError(f'Invalid field requested: "{text}"')
    width, value = FIELDS[names[0]]
    return names[0], Field(int(found[2] or width), value)


def _aligned(text: str, width: int) -> str:
    cut = f"{text[: abs(width) - 1]}+" if 0 < abs(width) < len(text) else text
    return f"{cut.ljust(-width) if width < 0 else cut.rjust(width)} "


def _rows(site: Site, options: Options, unit: str) -> Iterator[Row]:
    for job in _jobs(site, options):
        yield Row(site, job, unit)
        if "allocations" not in options and job["started_at"] and job["state"] != "queued":
            yield Row(site, job, unit, is_step=True)


def _jobs(site: Site, options: Options) -> list[Job]:
    """Without ids, list the caller's jobs since midnight. With a state alone, those in it now."""
    renamed = {"uid": "user", "accounts": "account"}
    chosen = {renamed.get(option, option): value for option, value in options.items()}
    ids = job_ids(re.sub(r"\.\w+$", "", each) for each in listed(options.get("jobs")))
    if "allusers" in options:
        chosen.pop("user", None)
    elif not ids:
        chosen.setdefault("user", site.login)
    start = options.get("starttime") or ("" if ids else "now" if "state" in options else "midnight")
    filters = site.owner_filter(selection.users(site, chosen))
    filters["active_since"] = _moment(start).isoformat() if start else None
    if len(names := listed(options.get("name"))) == 1:
        filters["name"] = names[0]
    jobs = (
        site.jobs_named(ids, **filters)
        if ids
        else site.client.jobs(sort="id", brief=True, **filters)
    )
    states = wording.states_named(listed(options.get("state")))
    # "now" is left out, since the server's clock may be ahead of this one.
    end = _moment(options["endtime"]) if options.get("endtime", "now") != "now" else None
    return [
        job
        for job in selection.matching(site, jobs, chosen)
        if not (states and wording.state(job) not in states)
        and not (end and datetime.fromisoformat(job["submitted_at"]) > end)
    ]


def _moment(text: str) -> datetime:
    today = datetime.now().astimezone().date()
    typed = {"midnight": "00:00", "today": "00:00", "noon": "12:00"}.get(text.lower(), text)
    try:
        if re.fullmatch(amounts.CLOCK_TIME, typed):
            typed = f"{today}T{typed.zfill(5)}"
        elif re.fullmatch("now[+-][0-9]+", typed):  # Here a bare number is seconds.
            typed = f"{typed}s"
        is_ahead = typed.startswith("now+") or typed == "now"
        return datetime.fromisoformat(
            amounts.moment(typed) if is_ahead else amounts.past_moment(typed)
        )
    except ValueError:
        raise ShunterError(f"Invalid time specification: {text}") from None
