"""Each invariant holds on a correct history, and names a violation that is planted in it."""

import itertools
import math
import subprocess
import uuid

import pytest

from drills import disk, invariants, life_cycle, process_tree
from drills.deployments import Deployment
from drills.job_log import AttemptId, JobLog
from drills.report import DrillReport
from drills.rows import AttemptRow, DatabaseRows, JobRow, MoveRow, NodeRow, RunRow
from shunter.common.unix_accounts import bash
from shunter.node import job_folder
from tests.support.servers import Daemon

# Job 1 fails and is retried, beside job 2. Job 3 follows them.
JOB_LOG = """\
began 10 1 1 0 n 0
began 20 2 1 0 n 1
began 11 1 2 0 n 0
ended 11 1 2 0 n 0
ended 20 2 1 0 n 1
began 30 3 1 0 n
ended 30 3 1 0 n
"""


class History:
    def __init__(self, folder):
        self.folder, self.accepted, self.job_log = folder, [1, 2, 3], JobLog(folder / "job-log")
        self.edit_log("", "")
        self.cancelled_at = {3: 4}
        done = JobRow("succeeded", memory_mb=50, cause="exit", final=True)
        jobs = {1: done._replace(retries=1, try_number=2), 2: done, 3: done._replace(after=(2,))}
        allocations = [(1, 1, (0,), 0, 1), (2, 1, (1,), 0, 3), (1, 2, (0,), 1, 3), (3, 1, (), 3, 4)]
        attempts = [
            AttemptRow(uuid.uuid4().hex, AttemptId(job, n, 0, "n"), *rest)
            for job, n, *rest in allocations
        ]
        runs = [
            RunRow("check", 1, "done"),
            RunRow("check", 2, "failed", 2, invariants.KILLED_TOO_OFTEN),
        ]
        histories = {
            1: ["queued", "running", "failed", "queued", "running", "succeeded"],
            2: ["queued", "running", "lost", "running", "succeeded"],
            3: ["queued", "running", "succeeded"],
        }
        ids = itertools.count(1)
        moves = {
            job: [
                MoveRow(next(ids), old, new, final=new == "succeeded", cause="exit")
                for old, new in itertools.pairwise(["", *states])
            ]
            for job, states in histories.items()
        }
        self.rows = DatabaseRows(jobs, attempts, moves, {"n": NodeRow(2, 100, 2)}, runs)

    def job(self, job_id, **fields):
        self.rows.jobs[job_id] = self.rows.jobs[job_id]._replace(**fields)

    def attempt(self, index, **fields):
        self.rows.attempts[index] = self.rows.attempts[index]._replace(**fields)

    def move(self, job_id, index, **fields):
        self.rows.moves[job_id][index] = self.rows.moves[job_id][index]._replace(**fields)

    def edit_log(self, old, new):
        """Each line's time is its number."""
        lines = enumerate(JOB_LOG.replace(old, new).splitlines())
        self.job_log.file.write_text("".join(f"{at} {line}\n" for at, line in lines))

    def leave(self, path):
        (self.folder / path).mkdir(parents=True)

    def violations(self):
        rows, executions = self.rows, self.job_log.executions()
        return {
            "ended": [*invariants.unfinished_jobs(rows, self.accepted)],
            "chain": [*life_cycle.broken_chains(rows)],
            "final": [*life_cycle.wrong_final_endings(rows)],
            "early": [*life_cycle.early_dependants(rows)],
            "overlap": [*life_cycle.overlapping_dependants(rows, executions)],
            "once": [*invariants.unrecorded_runs(rows, executions)],
            "preempted": [*invariants.wrong_preemptions(rows)],
            "whole": [*invariants.false_successes(rows, executions)],
            "late": [*invariants.late_starts(executions, self.cancelled_at, allowed_s=2)],
            "rows": [*invariants.oversubscription_by_rows(rows)],
            "jobs": [*invariants.oversubscription_by_jobs(rows, executions)],
            "left": [*invariants.leftovers(rows, [self.folder])],
            "runs": [*invariants.stuck_runs(rows)],
        }


@pytest.mark.parametrize(
    ("plant", "invariant", "words"),
    [
        (lambda h: h.job(3, state="queued", final=False), "ended", "job 3 is still queued"),
        (lambda h: h.job(3, state="running", final=False), "ended", "job 3 is still running"),
        (lambda h: h.job(3, state="lost", final=False), "ended", "job 3 is still lost"),
        (lambda h: h.rows.moves[2].pop(2), "chain", "job 2 was running, and event 10"),
        (lambda h: h.rows.moves[2].pop(0), "chain", "job 2 was new"),
        (lambda h: h.job(3, state="failed"), "chain", "its events end at succeeded"),
        (lambda h: h.move(2, 2, final=True), "final", "job 2 has 2 final endings"),
        (lambda h: h.move(2, 4, final=False), "final", "job 2 has 0 final endings"),
        (lambda h: h.rows.moves[3].append(MoveRow(99, "succeeded", "lost")), "final", "after its"),
        (lambda h: h.job(3, cause=""), "final", "has the cause ''"),
        (lambda h: h.move(3, 1, id=10), "early", "job 3 started before job 2 had ended finally"),
        (lambda h: h.job(3, after_outcome="failure"), "early", "waited for failure"),
        (lambda h: h.move(2, 4, to_state="lost"), "early", "waited for success, and ran on lost"),
        (lambda h: h.edit_log("ended 20", "began 31 3 1 0 n\nended 20"), "overlap", "before job 2"),
        (lambda h: h.accepted.append(4), "ended", "job 4 was accepted, and has no row"),
        (lambda h: h.edit_log("began 30", "began 31 3 1 0 n\nbegan 30"), "once", "ran 2 times"),
        (lambda h: h.edit_log("30 3 1 0 n", "30 3 1 0 elsewhere"), "once", "no row says so"),
        (lambda h: h.rows.moves[1].pop(3), "once", "without a retry"),
        (lambda h: h.job(1, retries=0), "once", "without a retry"),
        (lambda h: h.edit_log("ended 30", "alive 30"), "whole", "job 3 succeeded without"),
        (lambda h: h.attempt(0, preempted_for=3), "preempted", "wrongly made way"),
        (
            lambda h: (h.attempt(0, preempted_for=3), h.job(1, cause="preempted")),
            "preempted",
            "not queued again",
        ),
        (lambda h: h.job(3, nodes=2), "whole", "job 3 succeeded without"),
        (lambda h: h.cancelled_at.update({3: 2}), "late", "job 3 on n began 3 s after its cancel"),
        (lambda h: h.attempt(3, started_at=2), "rows", "[2, 1, 3] overran the CPUs"),
        (lambda h: h.job(2, memory_mb=51), "rows", "overran the memory"),
        (lambda h: h.attempt(1, gpus=(0,)), "rows", "overran the GPUs"),
        (lambda h: h.attempt(3, gpus=(2,)), "rows", "overran the GPUs"),
        (
            lambda h: h.edit_log("ended 11", "alive 10 1 1 0 n 0\nended 11"),
            "jobs",
            "overran the CPUs",
        ),
        (lambda h: h.edit_log("n 1\n", "n 0,1\n"), "jobs", "overran the GPUs"),
        (lambda h: h.attempt(3, ended_at=math.inf), "left", "still holds its resources"),
        (lambda h: h.attempt(3, presumed_lost=True), "left", "only presumed lost"),
        (lambda h: h.leave("active/a"), "left", "active/a is left"),
        (lambda h: h.leave("samples/a.0"), "left", "samples/a.0 is left"),
        (lambda h: h.leave(f"shunter-{h.rows.attempts[0].key}-x"), "left", "-x is left"),
        (lambda h: h.rows.runs.append(RunRow("check", 3, "running")), "runs", "3 is still running"),
        (lambda h: h.rows.runs.append(RunRow("check", 3, "failed", 1, "Oops")), "runs", "Oops"),
    ],
)
def test_a_planted_violation_is_named(tmp_path, monkeypatch, plant, invariant, words):
    monkeypatch.setattr(job_folder, "PARENT", tmp_path)
    history = History(tmp_path)
    assert not any(history.violations().values())
    plant(history)
    assert words in "\n".join(history.violations()[invariant])


def test_a_script_that_really_runs_twice_is_seen_twice(tmp_path):
    history = History(tmp_path)
    values = {"JOB_ID": "3", "TRY": "1", "NODE_RANK": "0", "NODE": "n"}
    environment = {f"SHUNTER_{name}": value for name, value in values.items()}
    subprocess.run([bash(), "-c", history.job_log.script(":")], env=environment, check=True)
    assert history.violations()["once"] == ["try 1 of job 3 on n ran 2 times"]


def test_a_process_that_is_left_is_named():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", "read go; cat -u; exit"], **pipes, bufsize=0) as parent:
        assert list(process_tree.survivors(parent.pid, timeout_s=0)) == []
        parent.stdin.write(b"go\nup\n")
        assert parent.stdout.readline() == b"up\n"
        [found] = process_tree.survivors(parent.pid, timeout_s=0)
    assert found.endswith("is left: cat -u")


def test_a_component_that_exits_by_itself_is_named_even_after_its_restart(tmp_path):
    deployment = Deployment(tmp_path)
    with Daemon(["cat"], stdin=subprocess.PIPE) as beat:
        deployment.daemons["beat"] = beat
        deployment.kill("beat")
        deployment.restart("beat")
        assert deployment.unexpected_exits() == []
        beat.process.communicate()
        deployment.kill("beat")
        deployment.restart("beat")
        assert deployment.unexpected_exits() == ["beat exited by itself, with 0"]


@pytest.mark.parametrize(
    ("outcome", "is_harmed"),
    [
        (("succeeded", "", "1\n2\n"), False),
        (("lost", "", "1\n2\n"), True),
        (("succeeded", "some output was lost: No space left on device", "1\n2\n"), True),
        (("succeeded", "", "2\n"), True),
    ],
)
def test_a_neighbours_wrong_state_or_incomplete_output_is_a_violation(outcome, is_harmed):
    assert any(disk.differences(disk.JobResult(*outcome), "succeeded", "1\n2\n")) == is_harmed


def test_one_violation_fails_the_drill(capsys):
    report = DrillReport("Drill")
    report.check("First", [])
    assert not report.has_violations
    report.check("Second", iter(["job 3 is still queued"]))
    report.check("Third", [])
    assert report.has_violations
    assert "VIOLATED  Second\n            job 3 is still queued\n" in capsys.readouterr().out
