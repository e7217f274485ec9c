"""Slurm's reason codes, as plain sentences. None names a user, since a pool may be private."""

import re
from typing import NamedTuple


class Meaning(NamedTuple):
    code: str
    message: str
    in_line: bool = False


PRIORITY = Meaning("priority", "jobs of higher priority go first", in_line=True)
RESOURCES = Meaning("resources", "it waits for running jobs to free resources", in_line=True)
NODES_UNAVAILABLE = Meaning(
    "resources", "the nodes that it needs are out of service, or kept for other jobs", in_line=True
)
DEPENDENCY = Meaning("dependency", "it waits for other jobs")
NEVER = Meaning("dependency_never", "its dependency can never be met")
ARRAY = Meaning("array", "its array is at its cap of tasks that may run at once")

MEANINGS = {
    "Priority": PRIORITY,
    "Resources": RESOURCES,
    "Dependency": DEPENDENCY,
    "DependencyNeverSatisfied": NEVER,
    "JobArrayTaskLimit": ARRAY,
    "None": Meaning("slurm", "Slurm's scheduler has not come to it yet", in_line=True),
    "SchedDefer": Meaning("slurm", "Slurm has put off looking at it", in_line=True),
    "Prolog": Meaning("slurm", "the cluster's prolog script is preparing for it", in_line=True),
    "Cleaning": Meaning("slurm", "its last run is still being cleared away"),
    "JobHeldUser": Meaning("held", "it is held until its owner or an admin releases it"),
    "JobHeldAdmin": Meaning("held", "it is held until one of Slurm's admins releases it"),
    "JobHoldMaxRequeue": Meaning("held", "it is held, because it was requeued too often"),
    "ReservationDeleted": Meaning("held", "it is held, because its reservation was deleted"),
    "BeginTime": Meaning("not_before", "its begin time has not come"),
    "Reservation": Meaning("not_before", "its reservation has not begun, or is full"),
    "Licenses": Meaning("resources", "it waits for a licence to come free"),
    "PartitionTimeLimit": Meaning("never_fits", "its time limit is over the partition's longest"),
    "PartitionNodeLimit": Meaning(
        "never_fits", "it asks for a number of nodes that the partition does not have or allow"
    ),
    "PartitionConfig": Meaning("never_fits", "it asks for more than the partition has or allows"),
    "BadConstraints": Meaning("never_fits", "no set of nodes meets its constraints"),
    "MaxMemPerLimit": Meaning("never_fits", "it asks for more memory than a CPU or node may have"),
    "PartitionDown": Meaning("unavailable", "its partition is down"),
    "PartitionInactive": Meaning("unavailable", "its partition is inactive"),
    "NodeDown": Meaning("unavailable", "a node that it needs is down"),
    "InvalidAccount": Meaning("account", "its Slurm account is not valid"),
    "AccountNotAllowed": Meaning("account", "its Slurm account may not use this partition"),
    "InvalidQOS": Meaning("account", "its QOS is not valid"),
    "QOSNotAllowed": Meaning("account", "its QOS may not be used in this partition"),
    "AccountingPolicy": Meaning("quota", "a limit of Slurm's accounting keeps it back"),
    "QOSUsageThreshold": Meaning("quota", "its fair share is below what its QOS requires"),
}

_LIMIT = re.compile(r"(?P<of>Association|Assoc|QOS)?(?P<kind>Grp|Max|Min)(?P<rest>\w+)")
_MEASURES = {
    "Cpu": "CPUs",
    "CPU": "CPUs",
    "Mem": "memory",
    "Node": "nodes",
    "GRES": "GPUs or other generic resources",
    "Submit": "submitted jobs",
    "Jobs": "running jobs",
    "Wall": "time",
    "Billing": "billing units",
    "License": "licences",
}
_SCOPES = {"PerUser": " for each user", "PerAccount": " for each account"}


def meaning(reason: str) -> Meaning:
    if reason in MEANINGS:
        return MEANINGS[reason]
    if reason.startswith("Nodes required for job are"):
        return NODES_UNAVAILABLE
    if reason.startswith("ReqNodeNotAvail"):
        return Meaning("unavailable", _not_available(reason))
    if limit := _LIMIT.fullmatch(reason):
        return _limit(limit["of"] or "QOS", limit["kind"], limit["rest"])
    if reason.endswith("held") or " held " in reason:
        return Meaning("held", f"Slurm holds it, and says “{reason}”")
    return Meaning("slurm", f"Slurm says “{reason}”")


def _not_available(reason: str) -> str:
    if hosts := reason.partition("UnavailableNodes:")[2].strip():
        return f"it needs nodes that are not available: {hosts}"
    if "maintenance" in reason.lower():
        return "it could not end before its nodes go into maintenance; a shorter limit may help"
    return "a node that it needs is down, drained or reserved"


def _limit(of: str, kind: str, rest: str) -> Meaning:
    """Slurm has well over a hundred of these, such as QOSMaxCpuPerUserLimit."""
    holder = "its QOS" if of == "QOS" else "its Slurm account"
    measure = next((words for key, words in _MEASURES.items() if rest.startswith(key)), "resources")
    measure += " over time" * ("Minutes" in rest or "Mins" in rest)
    if kind == "Min":
        return Meaning(
            "never_fits", f"it asks for less than the least {measure} that {holder} sets"
        )
    if "PerJob" in rest or "PerNode" in rest:
        return Meaning(
            "never_fits", f"it is over the limit on {measure} that {holder} sets for a job"
        )
    scope = next((words for key, words in _SCOPES.items() if key in rest), "")
    return Meaning("quota", f"it would pass the limit on {measure} that {holder} has{scope}")
