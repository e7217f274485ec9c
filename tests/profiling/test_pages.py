import csv
import io
import json
import re

import pytest

from profiling import demo, stores
from profiling.models import ProfileRun
from profiling.services import intake, writers
from tests.profiling.builders import (
    CAPTURES,
    T,
    line,
    own_lines,
    parse,
    run_with_request,
    take,
    write,
)
from tests.support.api import Api
from tests.support.service import free_port

pytestmark = pytest.mark.django_db


def chart(page, name):
    """Return the values of each line in a page's chart, by the line's name."""
    found = re.search(rf'id="{name}"[^>]*>\s*<script[^>]*>(.*?)</script>', page.text)
    return found and {trace["name"]: trace["y"] for trace in json.loads(found[1])["data"]}


def rows(response):
    return list(csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode())))


def test_a_run_is_drawn_by_step_task_and_host_under_its_request(owner, browse):
    text = own_lines(9) + own_lines(9, step=0) + own_lines(9, step=0, task=1, host="n2")
    url = run_with_request(text, nodes=2, memory_mb=512).get_absolute_url()

    def peaks(by):
        lines = chart(browse(owner).get(url, {"by": by}), "memory-chart")
        return {name: max(values) for name, values in lines.items()}

    assert peaks("step") == {"Total": 300, "Step batch": 100, "Step 0": 200, "Asked for": 1024}
    assert peaks("host") == {"n1": 200, "n2": 100, "Asked for": 512}
    assert peaks("task")["Step 0, task 1 on n2"] == 100
    assert peaks("nonsense") == peaks("step")


def test_downsampling_keeps_a_spike_and_missing_samples_break_the_line(owner, browse):
    text = own_lines(5000, lambda at: 900 if at == 1234 else 10).splitlines(keepends=True)
    url = take("".join(text[:3000] + text[3500:])).get_absolute_url()
    values = chart(browse(owner).get(url), "memory-chart")["Step batch"]
    assert (len(values) < 700, 900 in values, values.count(None)) == (True, True, 1)
    zoomed = chart(browse(owner).get(url, {"start": 1233, "end": 1235}), "memory-chart")
    assert zoomed["Step batch"] == [10, 900, 10]


@pytest.mark.parametrize("capture", ["26.05-grouped.lp", "26.05-per-field.lp"])
def test_invalid_gpu_values_reach_no_chart(owner, browse, capture):
    take((CAPTURES / capture).read_text())
    for run in ProfileRun.objects.all():
        page = browse(owner).get(run.get_absolute_url())
        assert chart(page, "memory-chart")
        assert "GPU" not in page.text


def test_a_page_opens_while_the_store_is_down(owner, browse, settings):
    run = take(own_lines(9))
    intake.store(parse(own_lines(10)), writers.ClusterWriter())
    settings.INFLUXDB_URL = f"http://127.0.0.1:{free_port()}"
    stores.current.cache_clear()
    page = browse(owner).get(run.get_absolute_url())
    assert ("does not answer" in page.text, chart(page, "memory-chart")) == (
        True,
        {"Step batch": [100] * 9},
    )
    download = Api(owner).get(f"profiles/{run.pk}/samples/")
    assert (download.status_code, download["Retry-After"]) == (503, "5")


def test_runs_are_compared_on_one_chart(owner, browse):
    ids = [run_with_request(own_lines(9, cores=lambda at, n=n: n, job=n), job=n).pk for n in (1, 2)]
    page = browse(owner).get("/profiles/compare/", {"run": [*ids, "x", 10**30], "show": "cpu"})
    assert chart(page, "comparison") == {"c #1": [1] * 9, "c #2": [2] * 9}
    assert "Tick two or more" in browse(owner).get("/profiles/compare/").text


def test_waste_is_ranked_by_job_and_by_user(owner, browse):
    for job, (user, cpus) in enumerate([("ada", 11), ("bo", 16), ("ada", 11), ("cy", 1)], 1):
        run_with_request(own_lines(360, job=job), job=job, user=user, cpus=cpus)
    page = browse(owner).get("/profiles/waste/")
    assert "held 3.5 CPU-hours that they did not use, 57% of them ada's" in page.text
    assert [run.job for run in page.context["runs"]] == [2, 1, 3]
    assert "No job of the last day" in browse(owner).get("/profiles/waste/?days=1").text

    users = Api(owner).get("profiles/waste-by-user/").json()["results"]
    assert [(each["user"], each["jobs"]) for each in users] == [("ada", 2), ("bo", 1), ("cy", 1)]
    assert Api(owner).get("profiles/?sort=-idle_cpu_hours").json()["results"][0]["job"] == 2


def test_csv_has_every_sample_and_no_formula(owner):
    text = own_lines(700, host=r"\=1+1") + f"network,job=1,step=0 InMB=4.5 {T}"
    run = run_with_request(text, name="@SUM(A1)")
    samples = rows(Api(owner).get(f"profiles/{run.pk}/samples/"))
    assert len(samples) == 700
    assert [samples[0][name] for name in ("host", "RSS", "GPUMemMB")] == ["'=1+1", "102400", ""]
    [network] = rows(Api(owner).get(f"profiles/{run.pk}/samples/?measurement=network"))
    assert network["InMB"] == "4.5"
    [summary] = rows(Api(owner).get("profiles/csv/?job=1"))
    assert (summary["name"], summary["samples"]) == ("'@SUM(A1)", "700")


def test_connecting_a_cluster_gives_lines_that_work(admin, owner, browse):
    assert browse(owner).get("/profiles/connect/").status_code == 403
    lines = browse(admin).post("/profiles/connect/", {"clusters": "c"}).context["settings"]
    conf = dict(each.removeprefix("ProfileInfluxDB").split("=") for each in lines.splitlines())
    assert write(conf["Pass"], line(), f"db={conf['Database']}&precision=s").status_code == 204
    assert conf["Pass"] not in browse(admin).get("/profiles/connect/").text


def test_the_demo_shows_each_kind_of_advice():
    demo.seed()
    assert {each.code for run in ProfileRun.objects.all() for each in run.advice} == {
        *("less_memory", "more_memory", "fewer_cpus", "less_time"),
        *("idle_gpu", "straggler", "growing_memory"),
    }
