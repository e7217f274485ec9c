"""What the commands settle about a Slurm script before they send it."""

import os
from pathlib import Path

import pytest

from shunter.cli.jobs import batch, scripts
from shunter.common.gpu_types import gpu_label, labels_of
from shunter.errors import BadInput


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, **typed):
    Path("job.sh").write_text(text)
    return batch.Batch(scripts.of(["job.sh"]), typed)


def fields(text, **typed):
    return read(text, **typed).fields({}, token="hush", passed_on=False)


@pytest.mark.parametrize(
    "line", ["--mem=lots", "--nodes=two", "--dependency=afterok:$X", "--uid=0"]
)
def test_an_invalid_value_is_an_error_that_names_its_line(line):
    with pytest.raises(BadInput, match=rf"^job\.sh:2: {line.partition('=')[0]}: "):
        fields(f"#SBATCH -c1\n#SBATCH {line}\ntrue")


def test_a_heterogeneous_job_is_refused_by_name():
    with pytest.raises(BadInput, match=r"^job\.sh:2: `hetjob`"):
        read("#SBATCH -c1\n#SBATCH hetjob\ntrue")


def test_what_depends_on_this_machine_is_settled_here(tmp_path, monkeypatch):
    monkeypatch.setenv("SBATCH_JOB_NAME", "wren")
    Path("hosts").write_text("n1\r\nn2\r\n", encoding="utf-8-sig")
    found = fields("#SBATCH -D inner -F hosts --export=A=secret --propagate=stack\ntrue")
    assert (found["workdir"], list(found["rlimits"])) == (f"{tmp_path}/inner", ["stack"])
    assert (found["env"]["A"], found["env"]["SLURM_EXPORT_ENV"]) == ("secret", "A")
    assert "PATH" not in found["env"]
    assert found["sbatch"] == {
        "chdir": "inner",
        "nodelist": "n[1-2]",
        "export": "NONE",
        "job-name": "wren",
    }


def test_a_job_passes_on_nothing_that_points_into_its_own_folder(monkeypatch):
    variables = {"SHUNTER_JOB_ID": "1", "SHUNTER_STEP_SOCKET": "/tmp/job/steps"}
    variables |= {"SLURM_CONF": "/tmp/job/slurm.conf", "PATH": "/tmp/job/bin:/bin"}
    monkeypatch.setattr(os, "environ", variables)
    found = fields("#SBATCH -c1\ntrue")["env"]
    assert (found["PATH"], "/tmp/job" in str(found)) == ("/bin", False)


@pytest.mark.parametrize(
    ("text", "on_each"),
    [
        ("#SBATCH -N2\ntorchrun train.py", True),
        ("#SBATCH -n4 --ntasks-per-node=2\n# srun\ntorchrun train.py", True),
        ("#SBATCH -N2\nsrun torchrun train.py", False),
        ("#SBATCH -N2\n/usr/bin/mpiexec ./a.out", False),
        ("#SBATCH --ntasks=12\n./a.out", False),
    ],
)
def test_only_a_script_that_asks_for_nodes_and_cannot_reach_them_runs_on_each(text, on_each):
    assert read(text).needs_each_node({}) == on_each


@pytest.mark.parametrize(
    ("model", "typed"),
    [
        ("NVIDIA A100-SXM4-80GB", ["a100", "A100_80GB", "nvidia_a100-sxm4-80gb"]),
        ("Tesla V100-PCIE-32GB", ["v100"]),
        ("NVIDIA GeForce RTX 4090", ["rtx4090", "rtx_4090", "4090"]),
        ("NVIDIA H100 80GB HBM3", ["h100"]),
    ],
)
def test_a_gpu_answers_to_the_names_that_scripts_use(model, typed):
    assert set(map(gpu_label, typed)) <= labels_of(model)
    assert gpu_label("a10") not in labels_of(model)
