"""In a table of jobs, an array takes one row."""

import pytest

from scheduler.queries import array_folds
from scheduler.services import cycles, jobs, pools
from tests.scheduler.builders import queue, submit

pytestmark = pytest.mark.django_db


@pytest.fixture
def rows(browse, owner):
    """Returns a page's rows: an array's counts by state, or else the job."""

    def of(path):
        found = browse(owner).get(path).context["rows"]
        return [dict(fold.by_state) if fold else job for job, fold in found]

    return of


@pytest.fixture
def array(lab, owner):
    """One job has failed, three run and six wait."""
    array = submit(lab, owner, array="1-10", name="sweep").array
    jobs.finish(array.jobs.running().earliest("pk"), by=owner, exit_code=1)
    return array


def test_the_row_counts_the_jobs_that_match_and_leads_to_them(array, owner, browse, rows):
    assert rows("/jobs/") == [{"failed": 1, "running": 3, "queued": 6}]
    assert rows("/pools/lab/") == [{"running": 3, "queued": 6}]
    assert rows("/jobs/?state=queued&q=sweep") == [{"queued": 6}]
    page = browse(owner).get("/jobs/?q=sweep&page=1").text
    assert "10 jobs match" in page
    assert f'href="{array.get_absolute_url()}"' in page
    assert f'href="/jobs/?q=sweep&amp;array={array.pk}&amp;state=queued">6 queued' in page


def test_a_lone_match_shows_as_the_job(array, rows):
    assert rows("/jobs/?state=failed") == list(array.jobs.filter(state="failed"))


def test_asking_for_an_array_or_for_ids_lists_the_jobs(array, rows):
    newest_first = list(array.jobs.order_by("-pk"))
    assert rows(f"/jobs/?array={array.pk}") == newest_first
    assert rows(f"/jobs/?ids={newest_first[0].pk},{newest_first[1].pk}") == newest_first[:2]
    assert len(rows("/jobs/?array=nonsense")) == 1


def test_a_running_array_comes_first_and_gives_the_reason_of_its_next_job(lab, owner, browse, rows):
    array = queue(lab, owner, array="1-4", cpus=4).array
    jobs.hold(array.jobs.earliest("pk"), by=owner)
    cycles.run(lab.pk)
    urgent = submit(lab, owner, priority=5)
    assert rows("/pools/lab/") == [{"running": 1, "queued": 3}, urgent]
    [(shown, _), _] = browse(owner).get("/pools/lab/").context["rows"]
    assert (shown.array_index, shown.reason.code) == (3, "priority")


@pytest.mark.parametrize("limit", ["MAX_JOBS_FOLDED", "MAX_ARRAYS_FOLDED"])
def test_past_a_limit_old_arrays_show_as_their_jobs(lab, owner, browse, monkeypatch, limit):
    monkeypatch.setattr(array_folds, limit, 1)
    monkeypatch.setattr("scheduler.views.table.MAX_JOBS_FOLDED", array_folds.MAX_JOBS_FOLDED)
    queue(lab, owner, array="1-2"), queue(lab, owner, array="1-3")
    shown = browse(owner).get("/jobs/").context
    assert [row.fold and row.fold.jobs for row in shown["rows"]] == [3, None, None]
    assert shown["page"].paginator.count == 3


@pytest.mark.parametrize("sort", ["", "owner", "-name"])
def test_pages_hold_each_row_once(lab, owner, browse, monkeypatch, sort):
    monkeypatch.setattr("scheduler.views.table.ROWS", 2)
    firsts = [queue(lab, owner, array=indexes) for indexes in ("", "1-5", "1-1", "1-3", "")]
    pages = [browse(owner).get(f"/jobs/?sort={sort}&page={n}").context for n in (1, 2, 3)]
    assert sorted(row.job.pk for each in pages for row in each["rows"]) == [j.pk for j in firsts]
    assert (pages[0]["page"].paginator.count, pages[0]["job_count"]) == (5, 11)


@pytest.mark.parametrize("path", ["/", "/jobs/", "/pools/lab/"])
def test_a_private_pool_hides_an_arrays_name(lab, array, admin, owner, outsider, browse, path):
    pools.change(lab, by=admin, private=True)
    assert "sweep" in browse(owner).get(path).text
    assert "sweep" not in browse(outsider).get(path).text
