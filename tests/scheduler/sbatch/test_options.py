"""What the server makes of a script's #SBATCH lines."""

import pytest

from scheduler.models import Job
from scheduler.sbatch import options
from scheduler.services import cycles
from tests.support.api import Api

pytestmark = pytest.mark.django_db
PLAIN = {"nodes": 1, "cpus": 1, "gpus": 0, "memory_mb": None, "labels": [], "warnings": []}


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("-J 'a b' -pfarm  # comment", {"name": "a b", "launch": "once"}),
        ("--time 1-12:00:00 --mem=4G", {"time_limit_s": 129_600, "memory_mb": 4096}),
        ("--job-n=x --cpus-per-t 3", {"name": "x", "cpus": 3}),
        ("--mem=1G --mem=2G", {"memory_mb": 2048}),
        ("-N 2-4 -c 8", {"nodes": 3, "cpus": 8}),
        ("-N 2-4 --use-min-nodes", {"nodes": 2}),
        ("--nodes=-2 -n4", {"cpus": 4}),
        ("-N2 -n8 -c2 --mem-per-cpu=1G", {"nodes": 2, "cpus": 8, "memory_mb": 8192}),
        ("-n 9 --tasks-per-node=4", {"nodes": 3, "cpus": 4}),
        ("--ntasks=12", {"cpus": 12}),
        ("--ntasks=12 -x n3", {"nodes": 2, "cpus": 6, "exclude": "n3"}),
        ("--ntasks=20", {"nodes": 3, "cpus": 7}),
        ("-w n[1-2]", {"nodes": 2, "nodelist": "n[1-2]"}),
        ("-w n3 -N2", {"nodes": 2, "nodelist": "n[1,3]"}),
        ("--exclusive --mem=0", {"cpus": 8, "memory_mb": 16_000, "exclusive": True}),
        ("--exclusive --gres=gpu", {"cpus": 16, "gpus": 4}),
        ("--gres=gpu:2 --cpus-per-gpu=3 --mem-per-gpu=5", {"gpus": 2, "cpus": 6, "memory_mb": 10}),
        (
            "--gres=gpu:2 --ntasks-per-gpu=2 --mem-per-cpu=100M",
            {"gpus": 2, "cpus": 4, "memory_mb": 400},
        ),
        ("--gpus=A100:2", {"gpus": 2, "labels": ["gpu:a100"]}),
        ("--ntasks-per-node=4 --gpus-per-task=1", {"cpus": 4, "gpus": 4}),
        ("-C 'nvme&ib'", {"labels": ["ib", "nvme"]}),
        ("-C 'nvme|ssd'", {"nodelist": "n3"}),
        ("--array=[4-6]%2 --hold -D /data", {"array_index": 4, "held": True, "workdir": "/data"}),
        ("--requeue", {"retries": 5, "retry_on": ["lost"]}),
        ("--export=\"A='x,y',B=2\"", {"env": {"A": "x,y", "B": "2"}}),
    ],
)
def test_a_line_becomes_the_jobs_fields(sbatch, line, wanted):
    job = sbatch(line).json()
    assert {name: job.get(name) for name in PLAIN | wanted} == PLAIN | wanted, job


def test_given_fields_win_and_the_other_sizes_follow_them(sbatch):
    line = "-N1 -n8 --gpus=4 --mem-per-cpu=100 -t 5"
    spread, smaller = (
        sbatch(line, nodes=2).json(),
        sbatch(line, cpus=3, sbatch={"time": "9"}).json(),
    )
    assert [spread[name] for name in ("cpus", "gpus", "memory_mb")] == [4, 2, 400]
    assert [smaller[name] for name in ("cpus", "memory_mb", "time_limit_s")] == [3, 300, 540]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--switches=1", "--switches: only a Slurm pool"),
        ("--nice=5", "priority in Shunter"),
        ("–mem=4G", "is no option"),
        ("--no-such-thing", "unrecognized option"),
        ("--cpus=2", "ambiguous"),
        ("-J 'unclosed", "not closed"),
        ("--gres=tmp:10G", "tmp:10G in --gres"),
        ("-p farm,b", "b in --partition"),
        ("-p other", "the job goes to farm"),
    ],
)
def test_what_has_no_effect_gets_a_warning_with_its_line(sbatch, line, words):
    [warning] = sbatch("-c 1", line).json()["warnings"]
    assert warning.startswith("Line 2: Ignored")
    assert words in warning


def test_lines_that_sbatch_would_silently_skip_get_a_warning(sbatch):
    job = sbatch(command="  #SBATCH -c 2\n##SBATCH -c 3\nset -e\n#SBATCH -c 4\ntrue").json()
    assert (job["cpus"], [each[:8] for each in job["warnings"]]) == (1, ["Line 1: ", "Line 4: "])


@pytest.mark.parametrize("path", ["jobs/", "previews/"])
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("hetjob", "hetjob"),
        ("--container=/image", "--container"),
        ("--mem=lots", "--mem"),
        ("--nodes=4-2", "--nodes"),
        ("--array=5-1", "array"),
        ("--array=0-99999999", "array"),
        ("-C '[a*2&b*4]'", "--constraint"),
        ("-d afterok:$X", "--dependency"),
        ("-d afterok:999", "no job 999"),
        ("-d after:1+5", "delay"),
        ("--signal=NOPE@5", "--signal"),
        ("--open-mode=x", "--open-mode"),
        ("-c 99999999999", "--cpus-per-task"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name_in_a_dry_run_too(sbatch, path, line, words):
    answer = sbatch(line, path=path)
    assert (answer.status_code, words in answer.text) == (400, True), answer.text
    assert not Job.objects.exists()


def test_the_api_reads_no_lines_unless_it_is_asked_to_and_says_so(nodes, owner):
    job = Api(owner).post("jobs/", {"pool": "farm", "command": "#SBATCH -c4\ntrue"}).json()
    assert (job["cpus"], job["launch"]) == (1, "each_node")
    assert "were not read" in job["warnings"][0]


def test_a_repeat_is_the_same_job_though_its_lines_now_give_another_size(sbatch, farm, owner):
    api, body = Api(owner), {"pool": "farm", "command": "#SBATCH -N1-3 -c8\ntrue", "sbatch": {}}
    first = api.post("jobs/", body, HTTP_IDEMPOTENCY_KEY="k").json()
    cycles.run(farm.pk)
    assert api.post("jobs/", body, HTTP_IDEMPOTENCY_KEY="k").json()["id"] == first["id"]


def test_the_form_reads_the_lines_and_a_field_that_was_filled_in_wins(nodes, owner, browse):
    form = {"pool": "farm", "nodes": 1, "cpus": 1, "gpus": 0, "priority": 0, "time_limit_s": 99}
    script = "#!/bin/sh\r\n#SBATCH -N2 -c4 -t5 --qos=long -a 1-2\r\ntrue"
    page = browse(owner).post("/submit/", form | {"command": script}, follow=True)
    job = Job.objects.earliest("pk")
    assert (job.nodes, job.cpus, job.time_limit_s, job.array.size) == (2, 4, 99, 2)
    assert "Line 2: Ignored --qos" in page.text
    assert "--output=slurm-%A_%a.out" in page.text


def test_variables_win_over_lines_and_a_kind_of_memory_replaces_another():
    variables = options.from_variables({"SBATCH_TIMELIMIT": "5", "SBATCH_MEM_PER_CPU": "1G"})
    assert options.merged({"time": "1", "mem": "2G", "hold": ""}, variables) == (
        {"time": "5", "mem-per-cpu": "1G", "hold": ""}
    )
