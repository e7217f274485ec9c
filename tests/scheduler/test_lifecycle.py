"""The table of moves, and what each move leaves behind."""

import ast
from pathlib import Path

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from core.errors import Conflict
from scheduler.models import Cause, Job, JobState
from scheduler.services import arrays, cycles, jobs, lifecycle
from scheduler.services.lifecycle import Change, Ending, Move, Phase
from tests.scheduler.builders import FakeNode, assert_histories_are_whole, fresh, queue, submit
from tests.scheduler.test_status import scrape

pytestmark = pytest.mark.django_db
WAYS_TO = {
    Phase.QUEUED: [],
    Phase.RUNNING: [Move.START],
    Phase.PROVISIONAL: [Move.START, Move.END_PROVISIONALLY],
    Phase.FINAL: [Move.START, Move.END],
}


def make(move, *some):
    ending = Ending(JobState.LOST, Cause.NODE_SILENT, timezone.now())
    ending = ending if move.kind == "ended" else None
    lifecycle.apply(move, [Change(job.pk, "text", None, ending, Cause.EXTERNAL) for job in some])


@pytest.mark.parametrize("phase", Phase)
def test_a_move_is_made_only_where_the_table_allows_it(lab, owner, phase):
    for move in Move:
        job = queue(lab, owner)
        for earlier in WAYS_TO[phase]:
            make(earlier, job)
        if phase in move.sources:
            make(move, job)
            assert fresh(job).final == (move.target is Phase.FINAL)
        else:
            with pytest.raises(Conflict):
                make(move, job)
    assert_histories_are_whole()


def test_no_move_leaves_a_final_ending():
    assert not [move for move in Move if Phase.FINAL in move.sources]


def test_one_illegal_move_keeps_all_of_the_batch_from_being_made(lab, owner):
    running, waiting = submit(lab, owner), queue(lab, owner)
    with pytest.raises(Conflict, match=f"Job {running.pk} "):
        make(Move.START, waiting, running)
    assert fresh(waiting).is_queued


def test_only_the_life_cycle_writes_a_jobs_state():
    root, writers = Path(lifecycle.__file__).parents[1], set()
    for path in root.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Dict):
                pairs = zip(node.keys, node.values, strict=True)
                written = next((v for k, v in pairs if k and ast.unparse(k) == "'state'"), None)
            elif isinstance(node, ast.Call) and "update" in ast.unparse(node.func):
                written = next((k.value for k in node.keywords if k.arg == "state"), None)
            elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).endswith(".state"):
                written = node.value
            else:
                continue
            if written and not ast.unparse(written).startswith(("RunState", "NodeState")):
                writers.add(path.name)
    assert writers == {"lifecycle.py"}


@pytest.mark.parametrize(
    ("outcome", "exit_code", "cause"),
    [
        ("succeeded", 0, "exited"),
        ("failed", 3, "exited"),
        ("failed", None, "start_failed"),
        ("timeout", 143, "time_limit"),
        ("out_of_memory", 137, "out_of_memory"),
        ("lost", None, "process_lost"),
        ("cancelled", 143, "external"),
    ],
)
def test_an_ending_that_a_node_reports_has_a_cause(farm, node, owner, outcome, exit_code, cause):
    job = submit(farm, owner)
    node.sync(node.ended(job, outcome, exit_code))
    assert (fresh(job).state, fresh(job).cause, fresh(job).final) == (outcome, cause, True)
    assert job.attempts.get().cause == job.events.last().cause == cause


def test_a_part_that_is_stopped_for_its_peer_says_so(farm, node, owner):
    other, job = FakeNode(farm, "n2"), submit(farm, owner, nodes=2)
    node.sync(node.ended(job, "failed", 7))
    other.sync(other.ended(job, "cancelled", 143))
    assert [attempt.cause for attempt in job.attempts.all()] == ["exited", "peer_failed"]
    assert (fresh(job).state, fresh(job).cause) == ("failed", "exited")


def test_a_try_that_is_retried_is_no_final_ending(farm, node, owner):
    job = submit(farm, owner, retries=1)
    for _ in range(2):
        node.sync(node.ended(job, "failed", 1))
        cycles.run(farm.pk)
    history = job.events.values_list("kind", "to_state", "try_number", "final")
    assert list(history[2:]) == [
        ("ended", "failed", 1, False),
        ("requeued", "queued", 2, False),
        ("started", "running", 2, False),
        ("ended", "failed", 2, True),
    ]


def test_each_move_is_logged_and_counted(lab, owner, caplog, django_capture_on_commit_callbacks):
    caplog.set_level("INFO", "scheduler")
    with django_capture_on_commit_callbacks(execute=True):
        first = submit(lab, owner, array="0-2", cpus=4)
        arrays.cancel(first.array, by=owner)
    assert [each.getMessage() for each in caplog.records if "->" in each.msg] == [
        f"lab: job {first.pk}: queued -> running (try 1)",
        f"lab: job {first.pk}: running -> cancelled (try 1, cancelled, final, by owner)",
        f"lab: job {first.pk + 1}: queued -> cancelled (try 1, cancelled, final, by owner)",
        f"lab: job {first.pk + 2}: queued -> cancelled (try 1, cancelled, final, by owner)",
    ]
    Job.objects.all().delete()  # As retention would. A counter never falls.
    counts = {name: n for name, n in scrape(owner).items() if name.startswith("job_moves")}
    assert sorted(counts.values()) == [1, 1, 2]


def test_an_owner_can_resubmit_a_job_whose_priority_an_admin_raised(lab, admin, owner, browse):
    job = queue(lab, owner)
    jobs.change(job, by=admin, priority=50)
    jobs.cancel(job, by=owner)
    page = browse(owner).post(f"/jobs/{job.pk}/resubmit/", follow=True)
    assert Job.objects.latest("pk").priority == lab.max_priority == 20
    assert "Its priority is 20, the most that you may ask for" in page.text
    assert f"job {job.pk} had 50" in strip_tags(page.text)
