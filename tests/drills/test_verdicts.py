"""Each verdict is clean on a sound history, and names a violation that is planted in it."""

import math
import subprocess
import uuid
from collections import Counter

import pytest

from drills import disk, family, invariants
from drills.ledger import Ledger, Part
from drills.report import Report
from drills.rows import Attempt, Job, Node, Rows, Run
from drills.sites import Site
from shunter.node import script
from tests.support.servers import Daemon

# Job 1 fails and is retried, beside job 2. Job 3 follows them.
LEDGER = """\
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
        self.folder, self.accepted, self.ledger = folder, [1, 2, 3], Ledger(folder / "ledger")
        self.ledger.file.write_text(LEDGER)
        done = Job("succeeded", memory_mb=50)
        jobs = {1: done._replace(retries=1, try_number=2), 2: done, 3: done}
        stays = [(1, 1, (0,), 0, 1), (2, 1, (1,), 0, 3), (1, 2, (0,), 1, 3), (3, 1, (), 3, 4)]
        attempts = [
            Attempt(uuid.uuid4().hex, Part(job, n, 0, "n"), *rest) for job, n, *rest in stays
        ]
        runs = [Run("check", 1, "done"), Run("check", 2, "failed", 2, invariants.KILLED_TOO_OFTEN)]
        self.rows = Rows(jobs, attempts, Counter([1]), {"n": Node(2, 100, 2)}, runs)

    def job(self, job_id, **fields):
        self.rows.jobs[job_id] = self.rows.jobs[job_id]._replace(**fields)

    def attempt(self, index, **fields):
        self.rows.attempts[index] = self.rows.attempts[index]._replace(**fields)

    def told(self, old, new):
        self.ledger.file.write_text(LEDGER.replace(old, new))

    def leave(self, path):
        (self.folder / path).mkdir(parents=True)

    def violations(self):
        rows, lives = self.rows, self.ledger.lives()
        return {
            "ended": [*invariants.unended(rows, self.accepted)],
            "once": [*invariants.unrecorded_runs(rows, lives)],
            "whole": [*invariants.false_successes(rows, lives)],
            "rows": [*invariants.crowding_by_rows(rows)],
            "jobs": [*invariants.crowding_by_jobs(rows, lives)],
            "left": [*invariants.reservations(rows, [self.folder])],
            "runs": [*invariants.stuck_runs(rows)],
        }


@pytest.mark.parametrize(
    ("plant", "verdict", "words"),
    [
        (lambda h: h.job(3, state="queued"), "ended", "job 3 is still queued"),
        (lambda h: h.job(3, state="running"), "ended", "job 3 is still running"),
        (lambda h: h.accepted.append(4), "ended", "job 4 was accepted, and has no row"),
        (lambda h: h.told("began 30", "began 31 3 1 0 n\nbegan 30"), "once", "ran 2 times"),
        (lambda h: h.told("30 3 1 0 n", "30 3 1 0 elsewhere"), "once", "no row says so"),
        (lambda h: h.rows.retries.clear(), "once", "without a retry"),
        (lambda h: h.job(1, retries=0), "once", "without a retry"),
        (lambda h: h.told("ended 30", "alive 30"), "whole", "job 3 succeeded without"),
        (lambda h: h.job(3, nodes=2), "whole", "job 3 succeeded without"),
        (lambda h: h.attempt(3, started_at=2), "rows", "[2, 1, 3] overran the CPUs"),
        (lambda h: h.job(2, memory_mb=51), "rows", "overran the memory"),
        (lambda h: h.attempt(1, gpus=(0,)), "rows", "overran the GPUs"),
        (lambda h: h.attempt(3, gpus=(2,)), "rows", "overran the GPUs"),
        (lambda h: h.told("ended 11", "alive 10 1 1 0 n 0\nended 11"), "jobs", "overran the CPUs"),
        (lambda h: h.told("n 1\n", "n 0,1\n"), "jobs", "overran the GPUs"),
        (lambda h: h.attempt(3, ended_at=math.inf), "left", "still holds its resources"),
        (lambda h: h.attempt(3, presumed_lost=True), "left", "only presumed lost"),
        (lambda h: h.leave("active/a"), "left", "active/a is left"),
        (lambda h: h.leave("samples/a.0"), "left", "samples/a.0 is left"),
        (lambda h: h.leave(f"shunter-{h.rows.attempts[0].key}-x"), "left", "-x is left"),
        (lambda h: h.rows.runs.append(Run("check", 3, "running")), "runs", "3 is still running"),
        (lambda h: h.rows.runs.append(Run("check", 3, "failed", 1, "Oops")), "runs", "Oops"),
    ],
)
def test_a_planted_violation_is_named(tmp_path, monkeypatch, plant, verdict, words):
    monkeypatch.setattr(script, "SCRIPTS", tmp_path)
    history = History(tmp_path)
    assert not any(history.violations().values())
    plant(history)
    assert words in "\n".join(history.violations()[verdict])


def test_a_script_that_really_runs_twice_is_seen_twice(tmp_path):
    history = History(tmp_path)
    told = {"JOB_ID": "3", "TRY": "1", "NODE_RANK": "0", "NODE": "n"}
    environment = {f"SHUNTER_{name}": value for name, value in told.items()}
    subprocess.run([script.bash(), "-c", history.ledger.script(":")], env=environment, check=True)
    assert history.violations()["once"] == ["try 1 of job 3 on n ran 2 times"]


def test_a_process_that_is_left_is_named():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", "read go; cat -u; exit"], **pipes, bufsize=0) as parent:
        assert list(family.survivors(parent.pid, timeout_s=0)) == []
        parent.stdin.write(b"go\nup\n")
        assert parent.stdout.readline() == b"up\n"
        [found] = family.survivors(parent.pid, timeout_s=0)
    assert found.endswith("is left: cat -u")


def test_a_part_that_exits_by_itself_is_named_even_after_its_restart(tmp_path):
    site = Site(tmp_path)
    with Daemon(["cat"], stdin=subprocess.PIPE) as beat:
        site.daemons["beat"] = beat
        site.kill("beat")
        site.restart("beat")
        assert site.unasked_exits() == []
        beat.process.communicate()
        site.kill("beat")
        site.restart("beat")
        assert site.unasked_exits() == ["beat exited by itself, with 0"]


@pytest.mark.parametrize(
    ("outcome", "is_harmed"),
    [
        (("succeeded", "", "1\n2\n"), False),
        (("lost", "", "1\n2\n"), True),
        (("succeeded", "some output was lost: No space left on device", "1\n2\n"), True),
        (("succeeded", "", "2\n"), True),
    ],
)
def test_harm_to_a_neighbour_is_seen(outcome, is_harmed):
    assert any(disk.harm(disk.Outcome(*outcome), "succeeded", "1\n2\n")) == is_harmed


def test_one_violation_fails_the_drill(capsys):
    report = Report("Drill")
    report.judge("First", [])
    assert not report.has_violations
    report.judge("Second", iter(["job 3 is still queued"]))
    report.judge("Third", [])
    assert report.has_violations
    assert "VIOLATED  Second\n            job 3 is still queued\n" in capsys.readouterr().out
