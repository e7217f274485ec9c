"""Lists the jobs that wait or run: squeue [OPTION]..."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby

from scheduler.sbatch.options import Options
from shunter.client.shapes import Job, is_final
from shunter.common import amounts
from shunter.common.command_lines import Syntax
from shunter.errors import Refused, ShunterError
from shunter.shims import selection, wording
from shunter.shims.columns import Field, Table
from shunter.shims.site import RECENT_S, Site, job_ids, listed
from topology.fabric.hostlist import fold

SYNTAX = Syntax(
    "all/a array/r format/o= Format/O= iterate/i= job= jobs/j? long/l me name/n= noheader/h",
    "nodelist/w= partition/p= sort/S= start state= states/t= user/u= users= account/A= qos/q=",
    "noconvert local hide",
)
DEFAULT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
START = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
MAX_FORECASTS = 200


class Row:
    """A job, or the waiting tasks of an array that wait for the same reason."""

    def __init__(self, site: Site, jobs: list[Job], *, forecasts: bool) -> None:
        self.site, self.jobs, self.job, self.forecasts = site, jobs, jobs[0], forecasts

    @cached_property
    def indexes(self) -> str:
        if self.job["array_index"] is None:
            return "N/A"
        folded = fold(f"_{index}" for index in sorted(job["array_index"] or 0 for job in self.jobs))
        return folded.strip("_[]")

    def id(self, *, folds: bool) -> str:
        if not (
            folds
            and self.job["state"] == "queued"
            and self.job["array_id"]
            and self.job.get("array_job_id")
        ):
            return wording.full_id(self.job)
        cap = self.site.client.array(self.job["array_id"])["cap"]
        if len(self.jobs) == 1 and not cap:
            return wording.full_id(self.job)
        return f"{wording.array_job_id(self.job)}_[{self.indexes}{f'%{cap}' if cap else ''}]"

    def start(self) -> str:
        if self.job["state"] != "queued":
            return wording.moment(self.job["started_at"], "N/A")
        with suppress(Refused):  # A private pool keeps that to the job's owner.
            if self.forecasts:
                why = self.site.client.why(self.job["id"], 0)
                return wording.moment(why.get("likely_start") or why["expected_start"], "N/A")
        return "N/A"

    def where_or_why(self) -> str:
        has_reason = self.job["state"] in ("queued", *wording.ENDINGS)
        return f"({wording.reason(self.job)})" if has_reason else wording.node_list(self.job)

    def time_left(self) -> str:
        limit_s = self.job["time_limit_s"]
        return wording.duration(limit_s and limit_s - wording.run_time_s(self.job), is_short=True)


def _table(*, folds: bool) -> Table[Row]:
    def of_job(letter: str, heading: str, value: selection.Reader) -> Field[Row]:
        return Field(letter, heading, lambda row: value(row.job))

    def option(letter: str, heading: str, name: str, default: str = "(null)") -> Field[Row]:
        return of_job(letter, heading, lambda job: wording.option(job, name, default))

    short = {"is_short": True}
    return Table(
        {
            "jobarrayid": Field("i", "JOBID", lambda row: row.id(folds=folds)),
            "jobid": of_job("A", "JOBID", lambda job: job["id"]),
            "arrayjobid": of_job("F", "ARRAY_JOB_ID", wording.array_job_id),
            "arraytaskid": Field("K", "ARRAY_TASK_ID", lambda row: row.indexes),
            "name": of_job("j", "NAME", wording.name),
            "partition": of_job("P", "PARTITION", lambda job: job["pool"]),
            "username": Field("u", "USER", lambda row: row.site.user_of(row.job)),
            "state": of_job("T", "STATE", wording.state),
            "statecompact": of_job("t", "ST", lambda job: wording.CODES[wording.state(job)]),
            "reason": of_job("r", "REASON", wording.reason),
            "reasonlist": Field("R", "NODELIST(REASON)", Row.where_or_why),
            "systemcomment": of_job("", "SYSTEM_COMMENT", wording.explanation),
            "nodelist": of_job("N", "NODELIST", wording.node_list),
            "batchhost": of_job("B", "EXEC_HOST", selection.first_node),
            "schednodes": of_job("Y", "SCHEDNODES", lambda job: "(null)"),
            "reqnodes": of_job("n", "REQ_NODES", lambda job: job["nodelist"]),
            "numnodes": of_job("D", "NODES", lambda job: job["nodes"]),
            "numcpus": of_job("C", "CPUS", wording.total_cpus),
            "mincpus": of_job("c", "MIN_CPUS", lambda job: job["cpus"]),
            "minmemory": of_job("m", "MIN_MEMORY", lambda job: wording.memory(job["memory_mb"])),
            "tres-per-node": of_job(
                "b",
                "TRES_PER_NODE",
                lambda job: f"gres:gpu:{job['gpus']}" if job["gpus"] else "N/A",
            ),
            "tres-alloc": of_job("", "TRES_ALLOC", wording.resources),
            "feature": of_job("f", "FEATURES", lambda job: "&".join(job["labels"]) or "(null)"),
            "timeused": of_job(
                "M", "TIME", lambda j: wording.duration(wording.run_time_s(j), **short)
            ),
            "timelimit": of_job(
                "l", "TIME_LIMIT", lambda j: wording.duration(j["time_limit_s"], **short)
            ),
            "timeleft": Field("L", "TIME_LEFT", Row.time_left),
            "submittime": of_job(
                "V", "SUBMIT_TIME", lambda job: wording.moment(job["submitted_at"])
            ),
            "starttime": Field("S", "START_TIME", Row.start),
            "endtime": of_job(
                "e", "END_TIME", lambda job: wording.moment(wording.end_time(job), "N/A")
            ),
            "prioritylong": of_job("Q", "PRIORITY", lambda job: job["effective_priority"]),
            "priority": of_job("p", "PRIORITY", lambda job: job["effective_priority"]),
            "restartcnt": of_job("", "RESTART_COUNT", lambda job: job["try_number"] - 1),
            "exit_code": of_job(
                "", "EXIT_CODE", lambda j: j["signal"] or (j["exit_code"] or 0) << 8
            ),
            "workdir": of_job("Z", "WORK_DIR", lambda job: job["workdir"] or "(null)"),
            "account": option("a", "ACCOUNT", "account"),
            "qos": option("q", "QOS", "qos"),
            "comment": option("k", "COMMENT", "comment"),
            "dependency": option("E", "DEPENDENCY", "dependency"),
        }
    )


def run(arguments: list[str]) -> int:
    options, words = SYNTAX.anywhere(arguments)
    if words and not options.keys() & {"jobs", "job"}:
        raise ShunterError(f"Unrecognized option: {words[0]}")
    options["jobs"] = ",".join([options.get("jobs") or options.get("job", ""), *words]).strip(",")
    site = Site()
    while (status := _show(site, options)) == 0 and "iterate" in options:
        print(flush=True)
        time.sleep(selection.number(options, "iterate"))
    return status


def _show(site: Site, options: Options) -> int:
    table = _table(folds="array" not in options)
    if "Format" in options:
        columns = table.by_names(options["Format"])
    else:
        usual = START if "start" in options else LONG if "long" in options else None
        columns = table.by_letters(
            options.get("format") or usual or os.environ.get("SQUEUE_FORMAT") or DEFAULT
        )
    if (jobs := _jobs(site, options)) is None:
        print("slurm_load_jobs error: Invalid job id specified", file=sys.stderr)
        return 1
    groups = list(_folded(jobs)) if "array" not in options else [[job] for job in jobs]
    rows = [Row(site, group, forecasts=n < MAX_FORECASTS) for n, group in enumerate(groups)]
    if "long" in options and "noheader" not in options:
        print(time.strftime("%a %b %d %H:%M:%S %Y"))
    table.show(
        columns, table.ordered(rows, options.get("sort", "P")), has_header="noheader" not in options
    )
    return 0


def _jobs(site: Site, options: Options) -> list[Job] | None:
    """Return the jobs to list. None means that the one job that was named does not exist."""
    named = options.get("states") or options.get("state") or "PD" * ("start" in options)
    states, users = wording.states_named(listed(named)), selection.users(site, options)
    if ids := job_ids(listed(options["jobs"]) if "[" not in options["jobs"] else [options["jobs"]]):
        if not (jobs := site.jobs_named(ids)) and len(ids) == 1:
            return None
        jobs.sort(key=lambda job: job["state"] != "queued")
    elif states - {"PENDING", "RUNNING", "COMPLETING"}:
        since = amounts.past_moment(f"{RECENT_S}s")
        jobs = list(
            site.client.jobs(active_since=since, sort="id", brief=True, **site.owner_filter(users))
        )
    else:
        jobs = site.unfinished_jobs(**site.owner_filter(users))
    chosen = selection.matching(site, jobs, options)
    return [
        job for job in chosen if (wording.state(job) in states if states else not is_final(job))
    ]


def _folded(jobs: list[Job]) -> Iterator[list[Job]]:
    def key(job: Job) -> object:
        is_waiting_task = job["state"] == "queued" and job.get("array_job_id")
        return (job["array_id"], wording.reason(job)) if is_waiting_task else job["id"]

    return (list(group) for _, group in groupby(jobs, key))
