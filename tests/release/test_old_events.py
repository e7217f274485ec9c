"""Events that the release stored as prose are listed with the columns that came later."""

from datetime import datetime

import pytest

QUEUED, STARTED = (None, "queued", 1, False), ("queued", "running", 1, False)
MOVES = {
    "queued": [QUEUED],
    "running": [QUEUED, STARTED],
    "succeeded": [QUEUED, STARTED, ("running", "succeeded", 1, True)],
    "timed out": [QUEUED, STARTED, ("running", "timeout", 1, True)],
    "cancelled while queued": [QUEUED, ("queued", "cancelled", 1, True)],
    "cancelled while running": [QUEUED, STARTED, ("running", "cancelled", 1, True)],
    "retried": [
        *(QUEUED, STARTED, ("running", "failed", 1, False), ("failed", "queued", 2, False)),
        *(("queued", "running", 2, False), ("running", "succeeded", 2, True)),
    ],
    "lost with its supervisor": [QUEUED, STARTED, ("running", "lost", 1, True)],
    "lost with its node": [QUEUED, STARTED, ("running", "lost", 1, False)],
    "finished lease": [QUEUED, STARTED, ("running", "succeeded", 1, True)],
    "lost lease": [QUEUED, STARTED, ("running", "lost", 1, True)],
    "running in Slurm": [QUEUED, STARTED],
}
"""Each is from_state, to_state, try_number and final."""
CAUSES = {
    "running": None,
    "succeeded": "exited",
    "timed out": "time_limit",
    "cancelled while queued": "cancelled",
    "cancelled while running": "cancelled",
    "lost with its supervisor": "process_lost",
    "lost with its node": "node_silent",
    "finished lease": "returned",
    "lost lease": "not_renewed",
    "ended in Slurm": "exited",
}


@pytest.fixture
def events(upgrade):
    """Today's listing of the release's events."""
    old_ids = {event["id"] for event in upgrade.old_events}
    listed = upgrade.site.service.get("events/?page_size=1000")["results"]
    return [event for event in listed if event["id"] in old_ids]


def migrated_job(upgrade, job_id):
    return upgrade.after["admin"][f"/api/v1/jobs/{job_id}/"]["body"]


def test_every_old_event_is_listed_with_what_it_said_and_its_pool(upgrade, events):
    nodes = {n["id"]: n for n in upgrade.before["admin"]["/api/v1/nodes/"]["body"]["results"]}
    assert len(events) == len(upgrade.old_events) > len(upgrade.site.jobs)
    for old, new in zip(upgrade.old_events, events, strict=True):
        node = nodes.get(old["node"])
        subject = migrated_job(upgrade, old["job"]) if old["job"] else node
        expected = {name: old[name] for name in ("id", "kind", "job")}
        expected |= {"node": node and node["name"], "pool": subject["pool"]}
        expected |= {"by": old["by__username"], "text": old["text"] or new["text"]}
        assert {name: new[name] for name in expected} == expected
        assert datetime.fromisoformat(new["at"]) == datetime.fromisoformat(old["at"])


def test_old_events_give_each_jobs_moves_in_order(upgrade, events):
    def moves(job_id):
        own = (each for each in events if each["job"] == job_id and each["to_state"])
        return [(e["from_state"], e["to_state"], e["try_number"], e["final"]) for e in own]

    assert {name: moves(upgrade.site.jobs[name]) for name in MOVES} == MOVES


def test_each_jobs_last_move_leads_to_its_state(upgrade, events):
    last_moves = {each["job"]: each for each in events if each["job"] and each["to_state"]}
    assert len(last_moves) > len(MOVES)
    for job_id, move in last_moves.items():
        job = migrated_job(upgrade, job_id)
        facts = ("try_number", "final", "cause")
        assert [move[n] for n in ("to_state", *facts)] == [job[n] for n in ("state", *facts)], job


def test_old_endings_have_their_cause_and_are_final_unless_the_node_may_return(upgrade):
    jobs = {name: migrated_job(upgrade, job_id) for name, job_id in upgrade.site.jobs.items()}
    assert {name: jobs[name]["cause"] for name in CAUSES} == CAUSES
    ended = {name for name, job in jobs.items() if job["finished_at"]}
    assert {name for name, job in jobs.items() if job["final"]} == ended - {"lost with its node"}
