import os
import random
import shlex
import sys

from tests.support.waiting import until

TRAIN = """
import json, os
from bytewindows import Corpus, Loader
offset, length = json.loads(os.environ["SHUNTER_DATASET_SPLITS"])["train"]
print(len(Loader(Corpus(os.environ["SHUNTER_DATASET"]).split(offset, length, 100), 10, seed=0)))
"""


def ended(service, path, run):
    until(lambda: service.get(f"{path}{run['id']}/")["state"] not in ("queued", "running"), path)
    return service.get(f"{path}{run['id']}/")


def test_a_job_waits_for_its_check_while_a_benchmark_runs_and_again_after_a_change(service):
    (file := service.folder / "corpora" / "noise").parent.mkdir()
    file.write_bytes(random.Random(0).randbytes(100_000))
    service.post("datasets/", {"name": "noise", "path": str(file)})
    sweep = {"dataset": "noise", "seq_len": list(range(1, 65)), "batch_size": 1}
    long, next_one = (service.post("dataset-benchmarks/", sweep) for _ in range(2))

    job = service.submit(shlex.join([sys.executable, "-c", TRAIN]), dataset="noise")
    assert service.get(f"jobs/{job}/")["reason"]["code"] == "dataset"
    check = service.post("dataset-checks/", {"dataset": "noise", "seq_len": 100})
    assert ended(service, "dataset-checks/", check)["result"]["passed"]
    service.wait_for(job, "succeeded")
    assert service.output(job) == "8990\n"
    assert service.get(f"dataset-benchmarks/{next_one['id']}/")["state"] == "queued"

    service.post(f"dataset-benchmarks/{long['id']}/cancel/")
    until(lambda: service.get(f"dataset-benchmarks/{next_one['id']}/")["progress"], "the next")
    os.truncate(file, 10)
    assert "cut short" in ended(service, "dataset-benchmarks/", next_one)["error"]
    assert service.get("datasets/noise/")["state"] == "changed"
    again = service.post(f"jobs/{job}/resubmit/")
    assert "had 100,000 bytes, and now has 10" in again["reason"]["message"]
    service.post(f"jobs/{again['id']}/cancel/")
    assert "`benchmarks` exited with -7" not in service.log
