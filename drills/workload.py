"""A user who goes on submitting and cancelling, whatever happens to the service."""

import random
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple, Self

import httpx

from drills.deployments import CPUS, MEMORY_MB, Deployment
from drills.job_log import JobLog
from tests.support.waiting import until


class JobKind(NamedTuple):
    weight: int
    body: str
    fields: dict[str, object] = {}


# The script works on its own node, and a step on each of the others.
WITH_STEPS = """export -f say work
srun --relative=1 bash -c '%s say began; work {steps}; say ended' &
work {steps}; wait $! || exit 1"""
KINDS = {
    "short": JobKind(34, "work {steps}"),
    "long": JobKind(3, "work 30"),
    "long, with retries": JobKind(3, "work 30", {"retries": 2}),
    "large": JobKind(8, "work {steps}", {"cpus": CPUS - 1}),
    "memory": JobKind(8, "work {steps}", {"memory_mb": MEMORY_MB // 2}),
    "GPU": JobKind(10, "work {steps}", {"gpus": 1}),
    "two nodes": JobKind(5, "work {steps}", {"nodes": 2, "retries": 1}),
    "three nodes": JobKind(3, "work {steps}", {"nodes": 3, "gpus": 1}),
    "fails once": JobKind(7, "work {steps}; ((SHUNTER_TRY > 1)) || exit 1", {"retries": 2}),
    "dependent": JobKind(8, "work {steps}"),
    "cancelled": JobKind(6, "trap '' TERM; work 20"),
    "leaves a daemon": JobKind(3, "(setsid sleep 900 &); work {steps}"),
    "steps": JobKind(6, WITH_STEPS % "", {"nodes": 3, "launch": "once", "retries": 1}),
    "steps, cancelled": JobKind(
        3,
        (WITH_STEPS % 'trap "" TERM; (setsid sleep 900 &);').replace("{steps}", "20"),
        {"nodes": 2, "launch": "once"},
    ),
    "preemptible": JobKind(8, "work 15", {"preemptible": True}),
    "preemptible, slow to stop": JobKind(
        4, "trap '' TERM; work 20", {"preemptible": True, "nodes": 2, "gpus": 1}
    ),
    "urgent": JobKind(5, "work {steps}", {"priority": 5, "cpus": CPUS, "gpus": 1}),
    "overruns": JobKind(2, "work 100", {"time_limit_s": 1}),
}
RUNS: dict[str, dict[str, object]] = {
    "route-checks/": {"topology": "hall"},
    "dataset-checks/": {"dataset": "noise", "seq_len": 100},
    "dataset-benchmarks/": {"dataset": "noise", "seq_len": 64, "batch_size": 4},
}
JOBS_PER_RUN = 30
PREEMPTION = {"preemption": True, "preempt_min_runtime_s": 0, "preempt_grace_s": 1}


class Workload:
    def __init__(self, deployment: Deployment, job_log: JobLog, seed: int) -> None:
        self.deployment, self.job_log, self.random = (
            deployment,
            job_log,
            random.Random(f"jobs {seed}"),
        )
        self.seed = seed
        self.allowed = 0
        """How many jobs it may have had accepted by now."""
        self.accepted: list[int] = []
        self.kinds: Counter[str] = Counter()
        self.cancelled_at: dict[int, float] = {}
        """The Unix time by which the server had each cancel."""
        self._cancel_at: dict[int, float] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._submit_and_cancel, daemon=True)

    def __enter__(self) -> Self:
        (corpus := self.deployment.corpora / "noise").write_bytes(self.random.randbytes(200_000))
        hall = "SwitchName=a Nodes=n[1-200]\nSwitchName=b Nodes=n[201-400]\n"
        self.deployment.api.post(
            "topologies/", json={"name": "hall", "text": hall}
        ).raise_for_status()
        noise = {"name": "noise", "path": str(corpus)}
        self.deployment.api.post("datasets/", json=noise).raise_for_status()
        self.deployment.api.patch("pools/default/", json=PREEMPTION).raise_for_status()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    @property
    def is_done(self) -> bool:
        return len(self.accepted) >= self.allowed and not self._cancel_at

    def start_run(self, path: str) -> Any:
        return self._post(path, RUNS[path])

    def submit_extra(self, body: str, **fields: object) -> int:
        job = {"pool": "default", "command": self.job_log.script(body), **fields}
        return int(until(lambda: self._post("jobs/", job), "a submission", every_s=0.2)["id"])

    def cancel(self, job_id: int) -> bool:
        """Cancel a job. Returns whether the service answered."""
        if answer := self._post(f"jobs/{job_id}/cancel/"):
            self.cancelled_at.setdefault(job_id, time.time())
        return bool(answer)

    def cancel_unsatisfiable(self) -> None:
        """Cancel the jobs whose dependency can never be met, which would otherwise stay queued."""
        jobs = self.deployment.database.jobs()
        for job_id, job in jobs.items():
            endings = [jobs[each].state for each in job.after if jobs[each].final]
            # Whether a cancel counts as a failure is for the server to say.
            is_unsatisfiable = "cancelled" in endings or any(map(job.is_ruled_out_by, endings))
            if job.reason == "dependency_never" and is_unsatisfiable:
                self.cancel(job_id)

    def _submit_and_cancel(self) -> None:
        while not self._stopping.wait(0.15):
            if (remaining := self.allowed - len(self.accepted)) > 0:
                self._submit(min(self.random.randint(1, 8), remaining))
            for job_id, at in list(self._cancel_at.items()):
                if at < time.monotonic() and self.cancel(job_id):
                    del self._cancel_at[job_id]

    def _submit(self, count: int) -> None:
        """Submit until accepted. A failed call may still have made jobs, which are checked too."""
        jobs = [self._job(len(self.accepted) + n) for n in range(count)]
        kinds = [str(job["name"]) for job in jobs]
        delays = [self.random.uniform(0, 4) for _ in kinds]
        while not (answer := self._post("jobs/", jobs)):
            if self._stopping.wait(0.3):
                return
        for kind, delay_s, job in zip(kinds, delays, answer, strict=True):
            if kind.endswith("cancelled"):
                self._cancel_at[job["id"]] = time.monotonic() + delay_s
            self.kinds[kind] += 1
            self.accepted.append(job["id"])
            if len(self.accepted) % JOBS_PER_RUN == 0:
                self.start_run(self.random.choice(list(RUNS)))
                with suppress(httpx.TransportError):  # Asking starts a forecast.
                    self.deployment.api.get(f"jobs/{job['id']}/why/")

    def _job(self, number: int) -> dict[str, object]:
        rng = random.Random(f"job {number} {self.seed}")  # The batch sizes depend on timing.
        [kind] = rng.choices(list(KINDS), [each.weight for each in KINDS.values()])
        _, body, fields = KINDS[kind]
        script = self.job_log.script(body.format(steps=rng.randint(1, 5)))
        job = {"pool": "default", "name": kind, "command": script, **fields}
        if kind == "dependent" and self.accepted:
            job["after"] = [rng.choice(self.accepted[-20:])]
            job["after_outcome"] = rng.choice(["success", "failure", "any"])
        return job

    def _post(self, path: str, body: object = None) -> Any:
        """Return the response's JSON, or None if the service could not answer."""
        try:
            response = self.deployment.api.post(path, json=body)
        except httpx.TransportError:
            return None
        if response.is_server_error:
            return None
        assert response.is_success or response.status_code == 409, response.text
        return response.json()
