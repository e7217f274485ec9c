"""What `scontrol show` prints of a job, a node and a partition."""

from pathlib import PurePosixPath

from shunter.client.shapes import Job
from shunter.common import file_patterns
from shunter.shims import nodes, selection, wording
from shunter.shims.site import Site
from topology.fabric.hostlist import fold

Record = list[dict[str, object]]
"""Lines of names and values."""


def of_job(site: Site, job: Job) -> Record:
    first: dict[str, object] = {"JobId": job["id"]}
    if job.get("array_job_id"):
        first |= {"ArrayJobId": job["array_job_id"], "ArrayTaskId": job["array_index"]}
    run_time, limit = (
        wording.duration(wording.run_time_s(job)),
        wording.duration(job["time_limit_s"]),
    )
    output = _file(site, job, wording.option(job, "output", ""))
    record: Record = [
        first | {"JobName": wording.name(job)},
        {"UserId": site.user_of(job)},
        {
            "Priority": job["effective_priority"],
            "Account": wording.option(job, "account"),
            "QOS": wording.option(job, "qos"),
        },
        {
            "JobState": wording.state(job),
            "Reason": wording.reason(job),
            "Dependency": wording.option(job, "dependency"),
        },
        {
            "Requeue": int("no-requeue" not in (job.get("sbatch") or {})),
            "Restarts": job["try_number"] - 1,
            "ExitCode": wording.exit_code(job),
        },
        {"RunTime": run_time, "TimeLimit": limit},
        {"SubmitTime": wording.moment(job["submitted_at"])},
        {
            "StartTime": wording.moment(job["started_at"]),
            "EndTime": wording.moment(wording.end_time(job)),
        },
        {"Partition": job["pool"]},
        {"ReqNodeList": job["nodelist"] or "(null)", "ExcNodeList": job["exclude"] or "(null)"},
        {"NodeList": wording.node_list(job) or "(null)"},
        {"BatchHost": selection.first_node(job)},
        {"NumNodes": job["nodes"], "NumCPUs": wording.total_cpus(job)},
        {"TRES": wording.resources(job)},
        {"MinCPUsNode": job["cpus"], "MinMemoryNode": wording.memory(job["memory_mb"])},
        {"Features": "&".join(job["labels"]) or "(null)"},
        {"Command": _script_path(job)},
        {"WorkDir": job["workdir"] or "(null)"},
        {"Comment": wording.option(job, "comment", "")},
        {"SystemComment": wording.explanation(job)},
        {"StdErr": _file(site, job, wording.option(job, "error", "")) or output},
        {"StdIn": _file(site, job, wording.option(job, "input", "")) or "/dev/null"},
        {"StdOut": output},
    ]
    return [line for line in record if any(value != "" for value in line.values())]


def of_nodes(site: Site, names: str) -> list[Record]:
    wanted = set(selection.hosts(names))
    return [
        [
            {"NodeName": use.node["name"]},
            {"CPUAlloc": use.cpus, "CPUTot": use.node["cpus"]},
            {"AvailableFeatures": use.features},
            {"Gres": use.gres},
            {"NodeAddr": use.node["address"], "NodeHostName": use.node["name"]},
            {"RealMemory": use.node["memory_mb"], "AllocMem": use.memory_mb},
            {"State": use.state.upper()},
            {"Partitions": partition.pool["name"]},
            *_reason(use),
        ]
        for partition in nodes.partitions(site)
        for use in partition.nodes
        if use.node["name"] in wanted or not wanted
    ]


def _reason(use: nodes.NodeUse) -> Record:
    return [] if use.is_available else [{"Reason": use.reason}]


def of_partitions(site: Site, name: str) -> list[Record]:
    return [
        [
            {"PartitionName": pool["name"]},
            {"Default": "YES" if is_default else "NO"},
            {"MaxTime": wording.duration(pool["max_time_limit_s"])},
            {"Nodes": fold(use.node["name"] for use in uses) or "(null)"},
            {
                "State": "UP",
                "TotalCPUs": sum(use.node["cpus"] for use in uses),
                "TotalNodes": len(uses),
            },
        ]
        for pool, is_default, uses in nodes.partitions(site)
        if name in ("", pool["name"])
    ]


def _script_path(job: Job) -> str:
    """Scripts find their own folder by this, since a job runs a copy."""
    return (job["env"] or {}).get("SHUNTER_SCRIPT", "(null)")


def _file(site: Site, job: Job, pattern: str) -> str:
    node = selection.first_node(job)
    values = dict(file_patterns.of_script(job["id"], wording.name(job), site.user_of(job), node))
    if job["array_index"] is not None:
        values |= {"A": wording.array_job_id(job), "a": job["array_index"]}
    return pattern and str(PurePosixPath(job["workdir"], file_patterns.expand(pattern, values)))
