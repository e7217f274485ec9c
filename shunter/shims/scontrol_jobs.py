"""The commands of scontrol that call the server."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, cast

from scheduler.sbatch import values
from shunter.cli.terminal import escape_controls
from shunter.client import Client
from shunter.client.shapes import Job, JobFields
from shunter.common import amounts
from shunter.errors import Refused, ShunterError
from shunter.shims import SLURM_VERSION, records, wording
from shunter.shims.site import RECENT_S, Site, attempt, job_ids

ACTIONS: dict[str, tuple[str, Callable[[Client, int], Job]]] = {
    "hold": ("queued", Client.hold),
    "uhold": ("queued", Client.hold),
    "release": ("queued", Client.release),
    "requeue": ("running", Client.requeue),
}
"""With each, the state of those tasks of an array that it applies to."""
UPDATES: dict[str, tuple[str, Callable[[str], object]]] = {
    "timelimit": ("time_limit_s", amounts.seconds),
    "name": ("name", values.text),
    "jobname": ("name", values.text),
    "partition": ("pool", values.text),
    "priority": ("priority", int),
    "starttime": ("not_before", amounts.moment),
    "minmemorynode": ("memory_mb", amounts.megabytes),
    "mincpusnode": ("cpus", values.count),
    "numnodes": ("nodes", values.count),
    "reqnodelist": ("nodelist", str),
    "excnodelist": ("exclude", str),
}
INVALID_ID = "Invalid job id specified"
MAX_ARRAY_SIZE = 10_000


def run(words: list[str], *, on_one_line: bool) -> int:
    command, *rest = words or [""]
    match [word.lower() for word in words[:2]]:
        case [action, _] if action in ACTIONS:
            state, call = ACTIONS[action]
            site = Site()
            at_once = site.client.release_all if action == "release" else site.client.hold_all
            return _for_each(
                site,
                rest,
                state,
                partial(call, site.client),
                at_once if state == "queued" else None,
            )
        case ["update", _]:
            return _update(Site(), rest)
        case ["show", "config"]:
            return _show_config(Site())
        case ["show", _]:
            return _show(Site(), "=".join(rest).split("=", 1), on_one_line=on_one_line)
        case ["write", "batch_script"] if len(rest) > 1:
            return _write_script(Site(), *rest[1:3])
        case ["ping"]:
            print(f"Shunter at {(site := Site()).client.url} is {site.me and 'UP'}")
            return 0
    raise ShunterError(f"Shunter's scontrol has no `{' '.join([command, *rest[:1]])}`. See --help.")


def _for_each(
    site: Site,
    words: list[str],
    state: str,
    act: Callable[[int], object],
    at_once: Callable[..., int] | None = None,
) -> int:
    def report(job: Job, refusal: Refused) -> None:
        print(f"{escape_controls(str(refusal))} for job {wording.full_id(job)}", file=sys.stderr)

    site.outlast_own_job()
    if not (jobs := site.jobs_named(job_ids(words))):
        print(f"{INVALID_ID} for job {words[0]}", file=sys.stderr)
        return 1
    chosen = [job for job in jobs if job["state"] == state or not job["array_id"]] or jobs[:1]
    if at_once and all(job["state"] == state and site.may_change(job) for job in chosen):
        site.act_on_all(at_once, chosen)
        return 0
    return int(not all([attempt(partial(act, j["id"]), partial(report, j)) for j in chosen]))  # noqa: C419


def _update(site: Site, words: list[str]) -> int:
    if words[0].lower() == "job":
        words = [f"jobid={''.join(words[1:2])}", *words[2:]]
    given = {name.lower(): value for name, _, value in (word.partition("=") for word in words)}
    if not (named := given.pop("jobid", None) or given.pop("job", None)):
        raise ShunterError("Shunter's scontrol updates only jobs. Give JobId=ID.")
    if cap := given.pop("arraytaskthrottle", None):
        for array in {job["array_id"] for job in site.jobs_named(job_ids([named]))}:
            site.client.call("PATCH", f"arrays/{array}/", {"cap": None if cap == "0" else cap})
    fields: dict[str, Any] = {}
    for name, text in given.items():
        if name not in UPDATES:
            raise ShunterError(f"Update of this parameter is not supported: {name}")
        try:
            fields[UPDATES[name][0]] = UPDATES[name][1](text)
        except ValueError as error:
            raise ShunterError(f"{name}: {error}") from None
    change = partial(site.client.change, **cast(JobFields, fields))
    return _for_each(site, [named], "queued", change) if fields else 0


def _show(site: Site, words: list[str], *, on_one_line: bool) -> int:
    kind, name = words[0].lower().removesuffix("s").removesuffix("id"), "".join(words[1:])
    found: Iterable[records.Record]
    if kind == "job":
        jobs = site.jobs_named(job_ids([name])) if name else site.unfinished_jobs()
        found = [records.of_job(site, job) for job in jobs]
        lacking = f"slurm_load_jobs error: {INVALID_ID}" if name else "No jobs in the system"
    elif kind in ("node", "partition"):
        found = (records.of_nodes if kind == "node" else records.of_partitions)(site, name)
        lacking = f"{kind.title()} {name} not found"
    else:
        raise ShunterError(f"Shunter's scontrol has no `show {words[0]}`. See --help.")
    if not found:
        print(lacking, file=sys.stderr if name else sys.stdout)
        return int(bool(name))
    for record in found:
        lines = [
            " ".join(f"{key}={escape_controls(str(to))}" for key, to in line.items())
            for line in record
        ]
        print(" ".join(lines) if on_one_line else "\n   ".join(lines) + "\n")
    return 0


def _show_config(site: Site) -> int:
    settings = {
        "AccountingStorageType": "accounting_storage/shunter",
        "ClusterName": site.me["cluster"],
        "MaxArraySize": MAX_ARRAY_SIZE + 1,
        "MinJobAge": f"{RECENT_S} sec",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SLURM_VERSION": SLURM_VERSION,
    }
    for name, value in settings.items():
        print(f"{name:<23} = {value}")
    return 0


def _write_script(site: Site, word: str, file: str = "") -> int:
    jobs = site.jobs_named(job_ids([word]))
    if not (jobs and (script := jobs[0]["command"])):
        raise ShunterError(
            f"job script retrieval failed: {'Access/permission denied' if jobs else INVALID_ID}"
        )
    if file == "-":
        print(script, end="")
        return 0
    path = Path(file or f"slurm-{jobs[0]['id']}.sh")
    try:
        path.write_text(script, encoding="utf-8")
    except OSError as error:
        raise ShunterError(f"Cannot write {path}: {error.strerror}") from None
    print(f"batch script for job {jobs[0]['id']} written to {path}")
    return 0
