"""The graph's rows for dependencies, quotas and arrays' caps, and its place on the page."""

import json

import pytest

from scheduler.charts.set_aside import MAX_WAITS
from scheduler.services import cycles, jobs, pools, quotas
from tests.scheduler.builders import lease_pool, submit

pytestmark = pytest.mark.django_db


@pytest.fixture
def page(browse, owner):
    return lambda user=owner: browse(user).get("/pools/lab/")


def rows(page):
    """Returns each row's label, with its texts from left to right."""
    graph = page.context["blocked_by"]
    texts = sorted(
        (y, x, text)
        for trace in graph["data"]
        for y, x, text in zip(trace["y"], trace["x"], trace.get("text", []), strict=False)
    )
    return [
        (label[3:-4], [text for y, _, text in texts if y == row])
        for row, label in enumerate(graph["layout"]["yaxis"]["ticktext"])
    ]


def test_a_dependency_points_at_its_jobs_in_any_pool(lab, admin, owner, page):
    running = submit(lease_pool(admin, "other"), owner, name="far")
    held = submit(lab, owner, held=True)
    last = submit(lab, owner, after=[running.pk, held.pk])
    assert rows(page()) == [("Dependency", [str(last), str(running), str(held)])]


def test_a_dependency_that_can_never_be_met_points_at_the_job_that_failed(lab, owner, page):
    first = submit(lab, owner)
    second = submit(lab, owner, after=[first.pk])
    jobs.finish(first, by=owner, exit_code=1)
    cycles.run(lab.pk)
    assert rows(page()) == [("Never met", [str(second), str(first)])]


def test_a_quota_points_at_the_jobs_that_use_it_or_else_gives_its_words(lab, admin, owner, page):
    quotas.put(by=admin, pool=lab, user=owner, max_gpus=2)
    holder, over, too_large = (submit(lab, owner, gpus=gpus) for gpus in (2, 1, 3))
    words = "owner has a quota of 2 GPUs at once, and it alone needs<br>3"
    assert rows(page()) == [("Quota", [str(over), str(holder)]), ("Quota", [str(too_large), words])]


def test_jobs_with_one_reason_share_a_row_below_the_tiers(lab, owner, page):
    first = submit(lab, owner, array="1-100%4")
    submit(lab, owner)
    *tiers, (label, texts) = rows(page())
    assert [name for name, _ in tiers] == ["Running", "Priority 0"]
    assert label == "Array's cap"
    assert (texts[0], texts[-1]) == (f"#{first.pk + 4} and 95 more", "<b>2 more jobs</b>")


def test_many_dependencies_do_not_hide_a_quota(lab, admin, owner, page):
    quotas.put(by=admin, pool=lab, user=owner, max_jobs=1)
    job = submit(lab, owner)
    for _ in range(10):
        job = submit(lab, owner, after=[job.pk])
    submit(lab, owner)
    assert [label for label, _ in rows(page())] == ["Dependency"] * (MAX_WAITS - 1) + ["Quota"]
    assert "Not drawn: 7 more jobs" in page().text


def test_a_private_pool_hides_names_and_owners(lab, admin, owner, outsider, page):
    pools.change(lab, by=admin, private=True)
    owner.username = "hidden-user"
    owner.save()
    quotas.put(by=admin, pool=lab, user=owner, max_gpus=2)
    holder, *_ = (submit(lab, owner, name="hidden-job", gpus=gpus) for gpus in (2, 1, 3))
    submit(lab, owner, name="hidden-job", after=[holder.pk])
    assert len(rows(page(outsider))) == 3
    assert "hidden-" not in json.dumps(page(outsider).context["blocked_by"])


def test_the_page_is_laid_out_by_the_graphs_height(lab, owner, page):
    submit(lab, owner, held=True)
    assert 'data-graph="none"' in page().text
    submit(lab, owner, cpus=4)
    submit(lab, owner)
    assert 'data-graph="short"' in page().text
    for priority in range(1, 7):
        submit(lab, owner, priority=priority)
    assert 'data-graph="tall"' in page().text
