"""What Shunter needs of `scontrol show config`."""

import re
from typing import NamedTuple

from scheduler.executors.slurm.formats import values
from scheduler.executors.slurm.formats.layout import Unreadable

DEFAULT_TREE_WIDTH = 16


class Config(NamedTuple):
    name: str
    version: str
    hides_jobs: bool
    profile_database: str
    """Empty unless the InfluxDB plugin is in use. Its samples may name no other cluster."""
    slurm_user: str
    min_job_age_s: int
    """How long a job that has ended is still listed. 0 is for ever."""
    tree_width: int
    route_tree: bool
    """Whether messages follow the switches. Older versions have a plugin for that."""
    route_part: bool
    has_accounting: bool = False
    accounts_gpus: bool = False


def read(text: str) -> Config:
    lines = re.findall(r"^(\w+) *= *(.*?) *$", text, re.MULTILINE)
    found = {key.lower(): values.text(value) for key, value in lines}
    if not found.get("clustername"):
        raise Unreadable("it names no cluster")
    profiles = "influxdb" in found.get("acctgatherprofiletype", "")
    topology = found.get("topologyparam", "").lower().split(",")
    return Config(
        name=found["clustername"],
        version=found.get("slurm_version", ""),
        hides_jobs="jobs" in found.get("privatedata", "").split(","),
        profile_database=found.get("profileinfluxdbdatabase", "") if profiles else "",
        slurm_user=found.get("slurmuser", "").partition("(")[0],
        min_job_age_s=values.count(found.get("minjobage", "")),
        tree_width=values.count(found.get("treewidth", "")) or DEFAULT_TREE_WIDTH,
        route_tree="routetree" in topology or found.get("routeplugin", "").endswith("topology"),
        route_part="routepart" in topology,
        has_accounting=found.get("accountingstoragetype", "").endswith("slurmdbd"),
        accounts_gpus="gres/gpu" in found.get("accountingstoragetres", "").split(","),
    )
