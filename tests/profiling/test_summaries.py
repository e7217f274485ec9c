import numpy as np
import pytest
from django.db import connection, transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from profiling import stores, tasks, timelines
from profiling.filters import ProfileFilter
from profiling.models import Arrival, ProfileRun
from profiling.series.metrics import WHOLE_JOB, Metric, downsample
from profiling.services import intake, summaries, writers
from tests.profiling.builders import T, line, own_lines, parse, run_with_request, take
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def test_a_run_is_the_same_in_whatever_order_and_pieces_it_came():
    def text(job):
        return own_lines(1000, lambda at: at % 97, lambda at: at % 3, job=job).splitlines(True)

    whole = take("".join(text(1)))
    for piece in (slice(900, None), slice(0, 310), slice(250, 950)):
        pieced = take("".join(text(2)[piece]))
    for run in (whole, pieced):
        assert (run.samples, run.cpu_time_s, run.peak_rss_kib) == (1000, 1000, 96 * 1024)
        assert (run.first_sample, run.last_sample) == (T + 1, T + 1000)


@settings(max_examples=15)
@given(st.permutations(range(6)))
def test_merging_old_windows_never_changes_the_summary(order):
    with transaction.atomic():
        for window in [*order, order[0]]:
            run = take(line(f"RSS={window + 1}i,CPUTime=1", at=300 * window, task=window % 2))
        assert (run.samples, run.cpu_time_s, run.peak_rss_kib, run.tasks) == (6, 6, 6, 2)
        assert run.tally.until == T + 1200
        transaction.set_rollback(True)


def test_overwriting_a_peak_sample_lowers_the_peak():
    take(line("RSS=900i") + line("RSS=5i", at=1))
    assert take(line("RSS=1i")).steps.get().peak_rss_kib == 5


def test_hosts_that_sample_at_different_moments_still_add_up():
    text = "".join(
        line("RSS=100i", at=30 * n + k, task=k, host=k) for n in range(4) for k in (0, 1)
    )
    assert (take(text).peak_total_rss_kib, take(text).peak_rss_kib) == (200, 100)


def test_steps_that_follow_each_other_within_a_sample_do_not_add_up():
    text = line("HWM=1i,JobHWM=401i", step="batch") + line("HWM=400i") + line("HWM=300i", step=1)
    assert take(text).peak_memory_kib == 401


def test_efficiency_and_idle_hours_are_measured_against_the_request():
    text = own_lines(360, lambda at: 1024, more=",GPUUtilization=50")
    run = run_with_request(text, cpus=4, memory_mb=4096, gpus=2)
    assert (run.cpu_efficiency, run.memory_efficiency, run.gpu_efficiency) == (0.25, 0.25, 0.25)
    idle = (run.idle_cpu_hours, run.idle_memory_gb_hours, run.idle_gpu_hours)
    assert idle == pytest.approx((0.3, 0.3, 0.15))


def test_a_stale_summary_cannot_replace_a_newer_one(monkeypatch):
    run_ids, read = (
        intake.store(parse(line()), writers.ClusterWriter()).run_ids,
        stores.current().read,
    )

    def overtaken(*args):
        monkeypatch.undo()
        tracks = read(*args)
        take(line("RSS=7i", at=1))
        return tracks

    monkeypatch.setattr(stores.current(), "read", overtaken)
    summaries.refresh(run_ids)
    assert (ProfileRun.objects.get().samples, Arrival.objects.count()) == (2, 0)


@pytest.mark.django_db(transaction=True)
def test_the_timer_summarises_and_summaries_outlive_samples(admin):
    intake.store(parse(own_lines(700, lambda at: at)), writers.ClusterWriter())
    tasks.summarise()
    stores.current().keep_days = 1
    tasks.tidy()
    assert stores.current().read(ProfileRun.objects.get().key, T, T + 1000) == []

    assert Api(admin).get(f"profiles/{ProfileRun.objects.get().pk}/samples/").status_code == 409
    run = take(line(step="batch", at=5))
    assert (run.samples, run.peak_rss_kib) == (700, 700 * 1024)
    found = timelines.of(run, "job")
    assert "no longer kept" in found.note
    assert (found.tables[WHOLE_JOB].curve(Metric.MEMORY)[1] / 1024).max() == 700


def test_a_long_run_is_drawn_from_digests_with_its_spike_and_a_zoom_from_samples(monkeypatch):
    run = take(own_lines(3000, lambda at: 900 if at == 1234 else 10))
    zoomed = timelines.of(run, "job", between=(T + 1230, T + 1239), max_samples=1000)
    assert (zoomed.tables[WHOLE_JOB].times - T).tolist() == list(range(1230, 1240))
    monkeypatch.setattr(stores.current(), "read", None)
    _, values = timelines.of(run, "job", max_samples=1000).tables[WHOLE_JOB].curve(Metric.MEMORY)
    assert (len(values), values.max()) == (121, 900 * 1024)


@given(st.lists(st.floats(0, 1e9), min_size=1, max_size=300), st.integers(2, 40))
def test_downsampling_keeps_the_peaks_and_the_ends_where_they_were(values, max_points):
    times, kept = downsample(np.arange(len(values)), np.array(values), max_points)
    assert (max(kept), min(kept)) == (max(values), min(values))
    assert (times[0], times[-1]) == (0, len(values) - 1)
    assert kept.tolist() == [values[at] for at in times]
    assert len(kept) <= max_points + 2


def test_the_efficiency_filter_uses_an_index_and_never_the_store(
    admin, browse, monkeypatch, django_assert_max_num_queries
):
    began = take(line()).started_at
    ProfileRun.objects.bulk_create(
        ProfileRun(cluster="d", job=n, started_at=began, cpu_efficiency=0.9 if n % 200 else 0.1)
        for n in range(4000)
    )
    with connection.cursor() as cursor:
        cursor.execute(f"ANALYZE {ProfileRun._meta.db_table}")
    query = {"cpu_efficiency_below": "0.2"}
    assert "run_cpu_efficiency" in ProfileFilter(query, ProfileRun.objects.all()).qs.explain()

    monkeypatch.setattr(stores.current(), "read", None)
    api, browser = Api(admin), browse(admin)
    with django_assert_max_num_queries(16):
        assert api.get("profiles/", query).json()["count"] == 20
        assert "20 jobs match" in browser.get("/profiles/", query).text
