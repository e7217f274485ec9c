"""The variables that tell a lease's holder what it holds."""

import json

from shunter.cli.jobs import wording
from shunter.client.shapes import Job


def of(job: Job) -> dict[str, str]:
    placement = job["placement"]
    variables = {
        "SHUNTER_JOB_ID": job["id"],
        "SHUNTER_LEASE_ID": job["id"],
        "SHUNTER_JOB_NAME": job["name"],
        "SHUNTER_POOL": job["pool"],
        "SHUNTER_NODE": placement[0]["node"],
        "SHUNTER_NODES": len(placement),
        "SHUNTER_NODELIST": wording.nodes(job),
        "SHUNTER_HOSTS": " ".join(part["node"] for part in placement),
        "SHUNTER_CPUS": job["cpus"],
        "SHUNTER_PLACEMENT": json.dumps(placement),
    }
    if job["gpus"] and len(placement) == 1:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, placement[0]["gpus"]))
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    return {name: str(value) for name, value in variables.items()} | _attributes(job)


def _attributes(job: Job) -> dict[str, str]:
    by_rig = {name: own for name, own in (job.get("node_attributes") or {}).items() if own}
    variables = {"SHUNTER_ATTRIBUTES": json.dumps(by_rig)}
    for rank, part in enumerate(job["placement"]):
        for key, value in by_rig.get(part["node"], {}).items():
            variables[f"SHUNTER_RIG{rank}_{key.upper()}"] = value
            if rank == 0:
                variables[f"SHUNTER_RIG_{key.upper()}"] = value
    return variables
