"""Prints, as JSON, what became of an array, a failing function and a job that checkpoints."""

import json
import os
import time

import submitit


def square(number):
    return number * number


def fail():
    raise ValueError("no such sample")


def where():
    job = submitit.JobEnvironment()
    return [job.global_rank, job.num_tasks, job.hostnames, os.environ["SLURMD_NODENAME"]]


class Training(submitit.helpers.Checkpointable):
    def __init__(self):
        self.tries = 0

    def __call__(self):
        self.tries += 1
        time.sleep(600 if self.tries == 1 else 0)
        return [self.tries, os.environ.get("SLURM_RESTART_COUNT")]


executor = submitit.AutoExecutor(folder="logs")
executor.update_parameters(timeout_min=1, slurm_signal_delay_s=45)  # It has 15 s to start.
training = executor.submit(Training())
executor.update_parameters(timeout_min=10, slurm_array_parallelism=2)
failing = executor.submit(fail)
squares = executor.map_array(square, range(4))
executor.update_parameters(nodes=2, tasks_per_node=2)
spread = executor.submit(where)
found = {
    "cluster": executor.cluster,
    "squares": [job.result() for job in squares],
    "failure": str(failing.exception()),
    "training": training.result(),
    "spread": spread.results(),
    "ids": [job.job_id for job in (training, failing, squares[3])],
}
while "RUNNING" in (states := [job.get_info()["State"] for job in (training, failing, squares[3])]):
    time.sleep(0.5)
print(json.dumps(found | {"states": states}))
