"""Runs a local HyperQueue, and submits each line of its input: a JSON list of shell commands.

It runs in `.venv/peers`, so it imports nothing of Shunter's. It answers each line with the time
just before it began to build the job.
"""

import json
import os
import sys
import time
from importlib import import_module


def main(slots: int) -> None:
    hyperqueue, clusters = import_module("hyperqueue"), import_module("hyperqueue.cluster")
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # HyperQueue prints tables there.
    with clusters.LocalCluster(worker_config=clusters.WorkerConfig(cores=slots)) as cluster:
        client = cluster.client()
        for line in sys.stdin:
            commands, began = json.loads(line), time.time()
            job = hyperqueue.Job()
            for command in commands:
                job.program(["bash", "-c", command], stdout=None, stderr=None)
            client.submit(job)
            print(began, file=answers, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
