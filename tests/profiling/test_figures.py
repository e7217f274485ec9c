"""A run's figures are right, or say that they are not final."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from core.words import duration
from profiling import stores, tasks
from profiling.models import ProfileRun
from profiling.series.schema import JobKey
from profiling.services import intake, runs, summaries, writers
from shunter.cli.jobs import profile as command
from tests.profiling.builders import T, line, own_lines, parse, run_with_request
from tests.profiling.test_pages import rows
from tests.support.api import Api

pytestmark = pytest.mark.django_db
SMALL = {"memory_efficiency_below": "0.2"}


def late_sample(at=2, job=1):
    text = line(f"RSS=1i,HWM={603 * 1024}i,Interval=1", at=at, job=job, step="batch")
    intake.store(parse(text), writers.ClusterWriter())


def states(user):
    """Return what the API and the CSV say of the only run's figures."""
    [in_api] = Api(user).get("profiles/").json()["results"]
    [in_csv] = rows(Api(user).get("profiles/csv/"))
    return {in_api["figures"], in_csv["figures"]}


@pytest.mark.parametrize(
    "read",
    [
        lambda api, browser: "603 MB" in browser.get("/profiles/").text,
        lambda api, browser: "1 job matches" not in browser.get("/profiles/", SMALL).text,
        lambda api, browser: "59%" in browser.get("/profiles/waste/?of=memory").text,
        lambda api, browser: rows(api.get("profiles/csv/"))[0]["peak_memory_kib"] == "617472",
        lambda api, browser: api.get("profiles/", SMALL).json()["count"] == 0,
    ],
    ids=["list", "filter", "waste", "csv", "api"],
)
def test_every_list_counts_the_last_sample_of_a_job_that_has_just_ended(owner, browse, read):
    run_with_request(own_lines(1, mib=lambda at: 1), elapsed_s=2, memory_mb=1024)
    late_sample()
    assert read(Api(owner), browse(owner))


def test_the_timer_does_not_put_off_a_job_that_has_ended():
    run_with_request(own_lines(1), elapsed_s=2)
    late_sample()
    tasks.summarise()
    assert ProfileRun.objects.get().peak_kib == 603 * 1024


def test_figures_are_pending_while_samples_may_come_or_wait_to_be_read(owner, browse, monkeypatch):
    run_with_request(own_lines(3), outcome="running")
    assert states(owner) == {"pending"}

    now = timezone.now()
    ProfileRun.objects.update(started_at=now - timedelta(seconds=3))
    runs.record_states({1: ("succeeded", now)}, cluster="c")
    assert states(owner) == {"pending"}
    assert "Not final" in browse(owner).get("/profiles/").text

    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(hours=1))
    assert states(owner) == {"final"}
    page = browse(owner).get("/profiles/").text
    assert ("Not final" in page, "data-unfinished>" in page) == (False, False)

    monkeypatch.setattr(summaries, "MAX_WINDOWS_PER_REQUEST", 0)
    late_sample()
    assert states(owner) == {"pending"}


def test_samples_that_stop_short_of_the_end_make_figures_partial(owner, browse, settings):
    run = run_with_request(own_lines(20), elapsed_s=600)
    settings.SHUNTER_CLUSTER = "c"
    assert states(owner) == {"partial"}
    assert "cover only 20 s of its 10 min" in browse(owner).get(run.get_absolute_url()).text


def test_a_requeued_slurm_job_says_that_its_samples_begin_earlier(owner, browse):
    text = line("RSS=900i,CPUTime=1") + line("RSS=5i,CPUTime=1", at=3600)
    run = run_with_request(text, elapsed_s=3600, cpus=8)
    runs.update_and_resummarise(run.pk, started_at=datetime.fromtimestamp(T + 3590, UTC))
    assert states(owner) == {"mixed"}
    page = browse(owner).get(run.get_absolute_url())
    assert ("an earlier try" in page.text, "In 1 h it" in page.text) == (True, True)
    assert page.context["advice"] == []


def test_two_tries_that_are_sampled_in_one_second_both_count():
    first = line("HWM=600i,CPUTime=1,Interval=1", sluid="sA")
    run = run_with_request(first + line("HWM=5i,CPUTime=0.25,ReadMB=2,Interval=1", sluid="sB"))
    assert (run.peak_kib, run.cpu_time_s, run.read_mib) == (600, 1.25, 2)


def test_lost_samples_make_figures_partial_but_skipped_ones_do_not(owner, monkeypatch):
    run_with_request(own_lines(60, more=",Skipped=1i"))
    assert states(owner) == {"final"}
    monkeypatch.setattr(stores.current(), "write", lambda batch: {JobKey("c", 1): "Refused."})
    late_sample()
    assert states(owner) == {"partial"}


def test_the_command_says_that_figures_are_not_final(owner, monkeypatch, capsys):
    run = run_with_request(own_lines(3), outcome="running")
    ProfileRun.objects.update(tries=2)
    answer = Api(owner).get(f"profiles/{run.pk}/").json()
    client = SimpleNamespace(job=lambda _: {"state": "queued"}, profile=lambda _: answer)
    monkeypatch.setattr(command, "Client", lambda: client)
    monkeypatch.setattr(command.wording, "title", lambda _: "Job 1")
    command.profile("1")
    assert "of all 2 tries.\nNot final. The job is still running." in capsys.readouterr().out


def test_a_gpu_whose_memory_is_unknown_is_not_called_unused():
    [advice] = run_with_request(own_lines(60, more=",GPUUtilization=0"), gpus=1).advice
    assert (advice.code, advice.change) == ("idle_gpu", {})


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (-1, "0.0 s"),
        (0.97, "1 s"),
        (1.9, "1.9 s"),
        (2, "2 s"),
        (2.73, "2.7 s"),
        (9.97, "10 s"),
        (12.9, "13 s"),
        (59.7, "1 min"),
        (5400, "1 h 30 min"),
    ],
)
def test_a_short_duration_is_rounded_and_not_cut(seconds, text):
    assert duration(seconds) == text
