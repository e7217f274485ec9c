"""Prints, as JSON, a sum that two workers made, and the jobs that they ran in."""

import json
import os

from dask_jobqueue import SLURMCluster
from distributed import Client

if __name__ == "__main__":
    on_loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with SLURMCluster(cores=5, processes=1, memory="2GB", scheduler_options=on_loopback) as cluster:
        cluster.scale(jobs=2)
        with Client(cluster) as client:
            client.wait_for_workers(2, timeout=120)
            total = client.submit(sum, client.map(pow, range(10), [2] * 10)).result()
            places = client.run(lambda: [os.environ["SLURM_JOB_ID"], os.environ["SLURMD_NODENAME"]])
    print(json.dumps({"total": total, "places": list(places.values())}))
