"""Other projects' clients of Slurm, unmodified, with no real Slurm on their PATH."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.servers import program

pytestmark = pytest.mark.xdist_group("slurm tools")
PROGRAMS = Path(__file__).with_name("programs")
CLIENTS = Path(sys.prefix, "clients/bin")
"""`make test-all` installs them there."""
RANKS = [f"rank {rank} of 4 on node{rank // 2 + 1}: 6" for rank in range(4)]


@pytest.fixture
def clients(lab):
    return {"PATH": f"{Path(program('snakemake', CLIENTS)).parent}:{lab.environment['PATH']}"}


def ranks_in(output):
    return sorted(re.findall("^rank .*", output, re.MULTILINE))


def test_submitit_runs_an_array_a_failure_and_a_checkpoint(lab, work, clients):
    found = json.loads(lab.run("python", PROGRAMS / "with_submitit.py", cwd=work, env=clients))

    assert (found["cluster"], found["squares"]) == ("slurm", [0, 1, 4, 9])
    assert "ValueError: no such sample" in found["failure"]
    assert found["training"] == [2, "1"]
    assert found["spread"] == [[n, 4, ["node1", "node2"], f"node{n // 2 + 1}"] for n in range(4)]
    assert found["states"] == ["COMPLETED", "FAILED", "COMPLETED"]
    assert found["ids"][2].endswith("_3")
    requeues = lab.client.events(job=found["ids"][0], kind="requeued")
    assert [event["cause"] for event in requeues] == ["requeued"]


def test_snakemake_runs_a_workflow_and_reports_its_failing_rule(lab, work, clients):
    shutil.copy(PROGRAMS / "Snakefile", work)
    quickly = "--slurm-init-seconds-before-status-checks=2", "--seconds-between-status-checks=2"
    command = "snakemake", "--executor=slurm", "--jobs=4", "--keep-going", *quickly
    done = lab.call(*command, cwd=work, env=clients)

    assert done.returncode == 1, done
    assert "Error in rule broken" in done.stderr, done.stderr
    assert "SLURM status is: 'FAILED'" in done.stderr
    assert sorted((work / "joined.txt").read_text().split()) == ["1", "2", "node1", "node2"]
    [log] = work.glob(".snakemake/slurm_logs/rule_broken/*.log")
    assert "the reference is missing" in log.read_text()


def test_dask_gets_its_workers_and_gives_them_back(lab, work, clients):
    found = json.loads(lab.run("python", PROGRAMS / "with_dask.py", cwd=work, env=clients))

    assert found["total"] == 285
    assert sorted(node for _, node in found["places"]) == ["node1", "node2"]
    assert [lab.wait(int(job))["final"] for job, _ in found["places"]] == [True, True]


def test_mpirun_finds_the_allocation(lab, work):
    lab.run(program("mpicc"), "-o", work / "add", PROGRAMS / "add_ranks.c")
    # The two nodes are one machine, which has fewer cores than they claim.
    settings = {"btl": "tcp,self", "btl_tcp_if_include": "lo", "oob_tcp_if_include": "lo"}
    settings |= {"hwloc_base_binding_policy": "none", "mpi_yield_when_idle": "1"}
    variables = {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    variables |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    job = lab.sbatch("mpirun ./add", "-N2", "--ntasks-per-node=2", cwd=work, env=variables)

    assert lab.wait(job)["state"] == "succeeded", lab.output(job)
    assert ranks_in(lab.output(job)) == RANKS


@pytest.fixture
def torch(lab):
    if not (torchrun := shutil.which("torchrun", path=CLIENTS) or shutil.which("torchrun")):
        pytest.skip("PyTorch is not installed")
    return {
        "PATH": f"{Path(torchrun).parent}:{lab.environment['PATH']}",
        "GLOO_SOCKET_IFNAME": "lo",
    }


def test_srun_torchrun_meets_on_the_first_host(lab, work, torch):
    script = f"""
        head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
        address=$(srun --nodes=1 --ntasks=1 -w "$head" hostname --ip-address | cut -d' ' -f1)
        srun torchrun --nnodes 2 --nproc_per_node 2 --rdzv_id $SLURM_JOB_ID --rdzv_backend c10d \
            --rdzv_endpoint $address:$MASTER_PORT {PROGRAMS / "add_ranks.py"}
    """
    job = lab.sbatch(script, "-N2", "--ntasks-per-node=1", "-c2", cwd=work, env=torch)

    assert lab.wait(job)["state"] == "succeeded", lab.output(job)
    found = [line.split() for line in ranks_in(lab.output(job))]
    assert [(words[1], words[3], words[6]) for words in found] == [(n, "4", "6") for n in "0123"]
    assert sorted(words[5] for words in found) == ["node1:", "node1:", "node2:", "node2:"]


def test_a_bare_torchrun_uses_each_gpu_of_one_node(lab, work, torch):
    command = "shunter", "submit", "--wait", "-p", "gpu", "--gpus=2", "torchrun"
    printed = lab.run(*command, PROGRAMS / "add_ranks.py", cwd=work, env=torch)
    assert ranks_in(printed) == ["rank 0 of 2 on gpu1: 1", "rank 1 of 2 on gpu1: 1"]
