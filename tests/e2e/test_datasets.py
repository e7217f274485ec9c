import json
import os
import random
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from bytewindows import Corpus, Loader
from tests.support.servers import program
from tests.support.service import Service, free_port
from tests.support.waiting import until

TINY_MODEL = Path(__file__).with_name("train_tiny_model.py")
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


@pytest.mark.full
def test_a_model_that_is_stopped_resumes_on_more_ranks_with_the_same_windows(tmp_path):
    torchrun = program("torchrun", Path(sys.executable).parent)
    (folder := tmp_path / "corpora" / "web").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for name in ("train_0", "train_1", "train_2", "val"):  # Each token is near the one before.
        (rng.integers(1, 4, 1200).cumsum() % 300).astype("<u2").tofile(folder / f"{name}.bin")

    def train(ranks, **env):
        rendezvous = f"--master-addr=127.0.0.1 --master-port={free_port()}"
        command = f"{torchrun} --nproc-per-node={ranks} {rendezvous} {TINY_MODEL}"
        env |= {"GLOO_SOCKET_IFNAME": "lo"}
        return service.submit(command, dataset="web", workdir=str(tmp_path), env=env, cpus=2)

    roots = {"SHUNTER_DATASET_ROOTS": str(folder)}
    with Service(tmp_path, "--cpus=2", **roots).migrated() as service:
        form = {"token_type": "uint16", "vocab_size": 300}
        service.post("datasets/", {"name": "web", "path": str(folder), **form})
        service.post("dataset-checks/", {"dataset": "web", "seq_len": 16})
        first = train(2, PAUSE_AFTER="25")
        service.wait_for(first, "running")
        until(lambda: "saved" in service.output(first), "a checkpoint", timeout_s=180)
        service.post(f"jobs/{first}/cancel/")
        service.wait_for(first, "cancelled")
        second = train(3)
        until(lambda: service.get(f"jobs/{second}/")["final"], "the training", timeout_s=180)
        assert service.get(f"jobs/{second}/")["state"] == "succeeded", service.output(second)

    seen = [json.loads(file.read_text()) for file in sorted(tmp_path.glob("seen-*"))]
    split = Corpus(sorted(folder.glob("train*")), "uint16").split(0, 3600, 16, stride=16)
    unbroken = [x for epoch in (0, 1) for x, _ in Loader(split, 12, seed=7, epoch=epoch)]
    assert (len(unbroken), len(seen)) == (36, 25 * 2 + 11 * 3)
    assert [row for each in seen for row in each["windows"]] == np.concatenate(unbroken).tolist()
    assert seen[-1]["loss"] < seen[0]["loss"] / 2
