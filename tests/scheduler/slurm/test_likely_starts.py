"""Likely starts in Slurm's pools, from its order and the mirrored history."""

import time
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler import engine, tasks
from scheduler.models import Job
from shunter.cli.jobs import wording
from tests.scheduler.slurm.recorded import entries, job, nodes, poll
from tests.scheduler.test_forecasts import minutes_to
from tests.scheduler.test_usage import column
from tests.support.api import Api

pytestmark = pytest.mark.django_db
WHOLE = engine.Request(nodes=2, cpus=min(h.size.cpus for h in nodes() if h.partition == "main"))


def entry(number, state, *, ago_s=0, ran_s=None, partition="main", **fields):
    """A job of carol's, whom Shunter does not know, that needs both nodes."""
    plain = next(each for each in entries().values() if each.state == "queued" and not each.array)
    at = int(time.time()) - ago_s
    fields = {"label": str(number), "number": number, "state": state, "submitted_at": at} | fields
    fields |= {"account": "carol", "name": "train", "partitions": (partition,), "request": WHOLE}
    fields |= {"reason": "Resources", "time_limit_s": None, "dependency": "", "estimate": None}
    if state != "queued":
        fields |= {"started_at": at, "hosts": "node[1-2]"}
    if ran_s:
        fields["ending"] = plain.ending._replace(at=at + ran_s, exit_code=0)
    return plain._replace(**fields)


def test_they_follow_slurms_order_across_partitions_that_share_nodes(cluster, admin, browse):
    listed = [entry(n, "succeeded", ago_s=9000, ran_s=1200) for n in range(1, 11)]
    listed += [entry(11, "running", ago_s=300), entry(12, "queued", priority=1)]
    listed += [entry(13, "queued", priority=3), entry(14, "queued", priority=2, partition="short")]
    poll(cluster, {each.label: each for each in listed})
    tasks.forecast_likely_starts()

    why = {n: Api(admin).get(f"jobs/{job(n).pk}/why/").json() for n in (11, 12, 13)}
    assert [minutes_to(why[n]["likely_start"]) for n in (13, 12)] == [15, 55]
    assert minutes_to(why[11]["likely_end"]) == 15
    assert "inferred from Slurm's order" in wording.likely_sentence(why[12])
    assert "inferred from Slurm's order" in browse(admin).get(job(12).get_absolute_url()).text


def test_without_sacct_a_try_that_slurm_requeued_still_counts(cluster, admin):
    poll(cluster, {"1": entry(1, "running", ago_s=7200)})
    poll(cluster, {"1": entry(1, "queued", ago_s=3600)})
    assert Job.objects.get().queued_since < timezone.now() - timedelta(minutes=59)
    hours = pytest.approx(WHOLE.cpus, rel=0.01)
    assert column(admin, group_by="node") == {"node1": hours, "node2": hours}
    assert list(column(admin)) == ["carol (Unix)"]
