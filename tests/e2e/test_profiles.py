"""Real jobs, profiled into the embedded store and into a real InfluxDB."""

import csv
import io
import shlex
import sys

import pytest

from tests.e2e.conftest import service_on
from tests.support.waiting import until


def hold(mib, seconds):
    code = f"import time; held = b'x' * ({mib} << 20); time.sleep({seconds})"
    return shlex.join([sys.executable, "-S", "-c", code])


def complete_profile(service, job):
    until(lambda: not list(service.home.glob("nodes/*/*/samples/*")), "the samples to be sent")
    return service.get(f"jobs/{job}/profile/")


def test_the_profile_of_a_step_shows_the_200_mib_that_it_held(service):
    job = service.submit(f"shunter step -- {hold(200, 8)}", profile_interval_s=1, memory_mb=2048)
    service.wait_for(job, "succeeded")
    run = complete_profile(service, job)
    batch, step = run["steps"]
    assert (batch["step"], step["step"], step["samples"] >= 8) == ("batch", "0", True)
    for kib in (step["peak_rss_kib"], step["peak_memory_kib"], run["peak_memory_kib"]):
        assert kib / 1024 == pytest.approx(200, abs=20)
    assert run["advice"][0]["change"]["memory_mb"] in (256, 288)

    if influxdb := service.influxdb:
        where = f"where job = '{job}' AND step = '0' AND time > now() - 1h"
        [[_, peak]] = influxdb.ask(f"select max(RSS) from task {where}")
        assert peak / 1024 == pytest.approx(200, abs=20)
        keys = {key for [key] in influxdb.ask("show tag keys from task")}
        assert keys == {"cluster", "sluid", "uid", "user", "host", "job", "step", "task"}
        steps = influxdb.ask(f"show tag values from task with key = step where job = '{job}'")
        assert {value for _, value in steps} == {"batch", "0"}
        assert influxdb.ask("show measurements") == [["task"]]


def test_a_job_over_its_memory_is_killed_and_runs_when_resubmitted_as_advised(service):
    job = service.submit(hold(150, 3), memory_mb=100)
    assert "its limit is 100 MB" in service.wait_for(job, "out_of_memory")["detail"]
    again = service.post(f"jobs/{job}/resubmit/", {"advised": True})
    assert service.wait_for(again["id"], "succeeded")["memory_mb"] == 224


@pytest.fixture
def on_influxdb(tmp_path):
    with service_on("influxdb", tmp_path) as service:
        yield service


@pytest.mark.full
def test_no_sample_is_missing_after_influxdb_was_stopped(on_influxdb, tmp_path):
    service = on_influxdb
    job = service.submit(f"until [ -e {tmp_path}/done ]; do sleep 0.1; done")
    service.wait_for(job, "running")
    until(lambda: service.get(f"jobs/{job}/profile/")["samples"] >= 2, "live samples")
    service.influxdb.stop()
    try:
        [spool] = service.home.glob("nodes/*/*/samples/*")
        before = spool.read_text().count("\n")
        service.wait_for(service.submit("true"), "succeeded")
        until(lambda: spool.read_text().count("\n") >= before + 4, "samples to pile up")
        (tmp_path / "done").touch()
        service.wait_for(job, "succeeded")
        taken = [int(line.split()[-1]) for line in spool.read_text().splitlines()]
    finally:
        service.influxdb.start()

    run = complete_profile(service, job)
    stored = service.influxdb.ask(f"select CPUTime from task where job = '{job}'")
    assert ([time for time, _ in stored], run["gaps"]) == (taken, [])
    exported = service.api.get(f"profiles/{run['id']}/samples/").text
    assert len(list(csv.DictReader(io.StringIO(exported)))) == len(taken)


@pytest.mark.full
def test_a_job_whose_samples_are_refused_is_unharmed_and_not_retried(tmp_path):
    with service_on("influxdb", tmp_path, data_max_values_per_tag=10) as service:
        for job in [service.submit("true") for _ in range(10)]:
            service.wait_for(job, "succeeded")
        assert complete_profile(service, job)["gaps"] == []
        job = service.submit("sleep 2; echo unharmed")
        service.wait_for(job, "succeeded")
        causes = [gap["cause"] for gap in complete_profile(service, job)["gaps"]]
        assert causes
        assert all("max-values-per-tag limit exceeded" in cause for cause in causes)
        assert service.output(job) == "unharmed\n"
