import pytest

from shunter.cli.jobs.sbatch import SbatchScript
from shunter.errors import BadInput


def batch(*lines):
    return SbatchScript("".join(f"#SBATCH {line}\n" for line in lines) + "true\n", "job.sh")


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("-J 'a b' -pgpu  # comment", {"name": "a b", "pool": "gpu"}),
        ("--time 1-12:00:00 --mem=4G", {"time_limit_s": 129_600, "memory_mb": 4096}),
        ("-N 2-4 -c 8", {"nodes": 2, "cpus": 8}),
        ("-N2 -n8 -c2 --mem-per-cpu=1G", {"nodes": 2, "cpus": 8, "memory_mb": 8192}),
        ("-n 9 --tasks-per-node=4", {"nodes": 3, "cpus": 4}),
        ("--gres=gpu", {"gpus": 1}),
        ("--gres=gpu:2 --cpus-per-gpu=3 --mem-per-gpu=5", {"gpus": 2, "cpus": 6, "memory_mb": 10}),
        ("-N 2 --gpus=8", {"nodes": 2, "gpus": 4}),
        ("--ntasks-per-node=4 --gpus-per-task=1", {"cpus": 4, "gpus": 4}),
        ("--array=0-9%2 --hold -D /data", {"array": "0-9%2", "held": True, "workdir": "/data"}),
        ("-C 'a100&nvme'", {"labels": ["a100", "nvme"]}),
        (
            "-d afterany:7:8,afterany:a3",
            {"after": [7, 8], "after_arrays": [3], "after_outcome": "any"},
        ),
        ("--mem=1G --mem=2G", {"memory_mb": 2048}),
    ],
)
def test_a_directive_becomes_the_jobs_fields(line, wanted):
    assert batch(line).request({}) == {"nodes": 1, "cpus": 1, "gpus": 0} | wanted
    assert batch(line).warnings(uses_sbatch=False) == []


def test_options_win_and_the_other_sizes_follow_them():
    asked = batch("-N1 -n8 --gpus=4 --mem-per-cpu=100 -t 5")
    assert asked.request({"nodes": 2, "time_limit_s": None}) == (
        {"nodes": 2, "cpus": 4, "gpus": 2, "memory_mb": 400, "time_limit_s": None}
    )
    assert asked.request({"cpus": 3, "gpus": 0}) == (
        {"nodes": 1, "cpus": 3, "gpus": 0, "memory_mb": 300, "time_limit_s": 300}
    )


@pytest.mark.parametrize(
    ("line", "words", "kept"),
    [
        ("-o out.txt", "--output: `shunter logs`", {}),
        ("--switches=1", "--switches", {}),
        ("-k", "Ignored -k", {}),
        ("–mem=4G", "it is no option", {}),
        ("-J 'unclosed", "it is no option", {}),
        ("--mem=0", "all of a node's memory", {}),
        ("--gres=gpu:a100:2,tmp:10G", "the type a100, tmp:10G in --gres", {"gpus": 2}),
        ("--gres=gpu:a100", "the type a100", {"gpus": 1}),
        ("--gres=mps:50", "only GPUs", {}),
        ("-p a,b", "b in --partition", {"pool": "a"}),
        ("-C 'a|b'", "--constraint", {}),
        ("-d singleton", "--dependency", {}),
        ("-d afterok:1,afterany:2", "one kind", {}),
    ],
)
@pytest.mark.parametrize("uses_sbatch", [False, True])
def test_what_is_ignored_gets_a_warning_with_its_line(line, words, kept, uses_sbatch):
    asked = batch("-c 1", line)
    [warning] = asked.warnings(uses_sbatch=uses_sbatch)
    assert warning.startswith("job.sh:2: Ignored")
    assert words in warning
    assert asked.request({}) == {"nodes": 1, "cpus": 1, "gpus": 0} | kept


def test_what_a_slurm_pool_passes_on_gets_a_warning_only_elsewhere():
    asked = batch("-A physics --exclusive", "--ntasks-per-node=2")
    assert asked.warnings(uses_sbatch=True) == []
    assert asked.warnings(uses_sbatch=False) == [
        "job.sh:1: Ignored --account: only a Slurm pool takes it.",
        "job.sh:1: Ignored --exclusive: only a Slurm pool takes it.",
    ]


def test_ntasks_alone_gets_a_warning_in_a_slurm_pool():
    [warning] = batch("-n 4").warnings(uses_sbatch=True)
    assert "--ntasks-per-node" in warning


def test_lines_that_sbatch_would_silently_skip_get_a_warning():
    asked = SbatchScript("  #SBATCH -c 2\n##SBATCH -c 3\nset -e\n#SBATCH -c 4\ntrue", "job.sh")
    assert asked.request({})["cpus"] == 1
    assert asked.warnings(uses_sbatch=False) == [
        "job.sh:1: Ignored this line, which does not begin with `#SBATCH `.",
        "job.sh:4: Ignored this line, which follows a command.",
    ]


@pytest.mark.parametrize("line", ["--mem=lots", "--time", "--nodes=two", "--dependency=afterok:$X"])
def test_an_invalid_value_is_an_error_that_names_its_line(line):
    with pytest.raises(BadInput, match=rf"^job\.sh:2: {line.partition('=')[0]}: "):
        batch("-c 1", line)
