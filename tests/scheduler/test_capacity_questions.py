"""A pool's history, and replays that vary its nodes, quotas and preemption."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from scheduler import tasks
from scheduler.models import Job, PoolHour, Replay
from scheduler.services import pools, quotas
from tests.scheduler.builders import lease_pool, submit
from tests.support.api import Api
from topology.services import import_file

pytestmark = pytest.mark.django_db
HOUR = timedelta(hours=1)


def test_waits_are_summed_by_reason_and_by_what_was_short(lab, owner, browse):
    assert "Nothing has been sampled" in browse(owner).get("/pools/lab/history/").text
    submit(lab, owner, gpus=3)
    submit(lab, owner, gpus=2, priority=5)
    submit(lab, owner)
    submit(lab, owner, held=True)
    tasks.sample_pools()
    tasks.sample_pools()  # A doubled message stands for no time.
    PoolHour.objects.update(sampled_at=F("sampled_at") - timedelta(minutes=2))
    tasks.sample_pools()
    PoolHour.objects.update(sampled_at=F("sampled_at") - timedelta(minutes=50))  # An outage.
    tasks.sample_pools()

    found, each = Api(owner).get("pools/lab/history/").json(), pytest.approx(4 / 60, rel=0.05)
    assert found["hours_by_reason"] == {"resources": each, "priority": each, "held": each}
    assert found["hours_by_short_resource"] == {"gpus": pytest.approx(8 / 60, rel=0.05)}
    assert found["in_use"] == pytest.approx({"gpus": 0.75, "cpus": 0.25, "memory_mb": 0}, abs=0.01)
    assert found["steps"][-1]["max_queued"] == 3
    assert "67% of them for lack of GPUs" in browse(owner).get("/pools/lab/history/").text


def ran_in_turn(pool, owner, count, **fields):
    """The jobs came together, and ran for an hour each."""
    came = timezone.now() - 24 * HOUR
    fields |= {"pool": pool, "owner": owner, "state": "succeeded", "final": True}
    fields = {"submitted_at": came, "queued_since": came} | fields
    Job.objects.bulk_create(
        Job(started_at=came + n * HOUR, finished_at=came + (n + 1) * HOUR, **fields)
        for n in range(count)
    )
    return came


def replay(user, pool, **changes):
    started = Api(user).post("replays/", {"pool": pool.name, **changes})
    assert started.status_code == 202, started.content
    tasks.replay(started.json()["id"])
    rows = Api(user).get(f"replays/{started.json()['id']}/").json()["result"]["rows"]
    return {row.get("change", row["policy"]): row for row in rows}


def hours(rows, name="mean_wait_s"):
    return {label: round(row[name] / 3600, 2) for label, row in rows.items() if row["jobs"]}


def test_more_nodes_like_one_shorten_the_waits(lab, owner, browse):
    ran_in_turn(lab, owner, 4, gpus=4)
    rows = replay(owner, lab, node="n1")
    expected = {"1 more node": 0.5, "2 more nodes": 0.25, "4 more nodes": 0}
    assert (
        hours(rows) == hours(rows, "mean_gpu_wait_s") == {"actual": 1.5, "strict": 1.5} | expected
    )
    assert [rows[n]["gpu_utilisation"] for n in ("strict", "4 more nodes")] == [1, 0.8]

    page = browse(owner).post(f"/nodes/{lab.nodes.get().pk}/more/")
    tasks.replay(Replay.objects.latest("pk").pk)
    text = browse(owner).get(page.url).text
    assert "30 min with 1 more node, 15 min with 2 more nodes and 0.0 s with 4 more" in text
    assert "cannot know how demand would grow" in text


def test_added_nodes_join_the_models_switch_and_fewer_can_be_tried(admin, owner):
    pool = lease_pool(admin, "racks", "n[1-2]")
    tree = import_file(by=admin, name="tree", text="SwitchName=s Nodes=n[1-2]").topology
    pools.change(pool, by=admin, topology=tree)
    ran_in_turn(pool, owner, 2, nodes=2)
    rows = replay(owner, pool, node="n1", more_nodes=[2, -1])
    assert (hours(rows)["2 more nodes"], rows["1 fewer node"]["skipped"]) == (0, 2)


def test_quotas_can_be_varied(lab, admin, owner):
    quotas.put(by=admin, pool=lab, user=owner, max_gpus=2)
    ran_in_turn(lab, owner, 4, gpus=1)
    found = hours(replay(owner, lab, quotas=["halved", "doubled", "none"]))
    assert [found[n] for n in ("strict", "Quotas halved", "Quotas doubled", "No quotas")] == [
        *(0.5, 1.5, 0, 0)
    ]


def test_preemption_can_be_varied(lab, owner):
    came = ran_in_turn(lab, owner, 2, gpus=4)
    Job.objects.filter(started_at__gt=came).update(priority=5, queued_since=came + HOUR / 4)
    rows = replay(owner, lab, preemption=["on", "all"])
    shortest = {label: round(row["wait_percentiles_s"][0]) for label, row in rows.items()}
    assert (shortest["Preemption of volunteers"], hours(rows)["Preemption of volunteers"]) == (
        0,
        0.38,
    )
    assert shortest["Preemption of any job"] == lab.preempt_grace_s


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"node": "n9"}, "Name one of the nodes of lab"),
        ({"more_nodes": [1]}, "Name one of the nodes of lab"),
        ({"node": "n1", "more_nodes": [-2]}, "only 1 node like n1"),
        ({"node": "n1", "more_nodes": [10**6]}, "none over 1,000"),
        ({"quotas": ["none"]}, "lab has no quota"),
    ],
)
def test_a_change_that_cannot_be_tried_is_refused(lab, owner, changes, said):
    ran_in_turn(lab, owner, 1)
    response = Api(owner).post("replays/", {"pool": "lab", **changes})
    assert (response.status_code, said in response.text) == (400, True)
