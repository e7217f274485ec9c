"""A user who goes on submitting and cancelling, whatever happens to the service."""

import random
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple, Self

import httpx

from drills.ledger import Ledger
from drills.rows import ACTIVE
from drills.sites import CPUS, MEMORY_MB, Site
from tests.support.waiting import until


class Kind(NamedTuple):
    weight: int
    body: str
    fields: dict[str, object] = {}


KINDS = {
    "short": Kind(34, "work {steps}"),
    "long": Kind(3, "work 30"),
    "long, with retries": Kind(3, "work 30", {"retries": 2}),
    "large": Kind(8, "work {steps}", {"cpus": CPUS - 1}),
    "memory": Kind(8, "work {steps}", {"memory_mb": MEMORY_MB // 2}),
    "GPU": Kind(10, "work {steps}", {"gpus": 1}),
    "two nodes": Kind(5, "work {steps}", {"nodes": 2, "retries": 1}),
    "three nodes": Kind(3, "work {steps}", {"nodes": 3, "gpus": 1}),
    "fails once": Kind(7, "work {steps}; ((SHUNTER_TRY > 1)) || exit 1", {"retries": 2}),
    "dependent": Kind(8, "work {steps}"),
    "cancelled": Kind(6, "trap '' TERM; work 20"),
    "leaves a daemon": Kind(3, "(setsid sleep 900 &); work {steps}"),
    "overruns": Kind(2, "work 100", {"time_limit_s": 1}),
}
RUNS: dict[str, dict[str, object]] = {
    "route-checks/": {"topology": "hall"},
    "dataset-checks/": {"dataset": "noise", "seq_len": 100},
    "dataset-benchmarks/": {"dataset": "noise", "seq_len": 64, "batch_size": 4},
}
JOBS_PER_RUN = 30


class Workload:
    def __init__(self, site: Site, ledger: Ledger, seed: int) -> None:
        self.site, self.ledger, self.random = site, ledger, random.Random(f"jobs {seed}")
        self.seed = seed
        self.allowed = 0
        """How many jobs it may have had accepted by now."""
        self.accepted: list[int] = []
        self.kinds: Counter[str] = Counter()
        self._cancel_at: dict[int, float] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_going, daemon=True)

    def __enter__(self) -> Self:
        (corpus := self.site.corpora / "noise").write_bytes(self.random.randbytes(200_000))
        hall = "SwitchName=a Nodes=n[1-200]\nSwitchName=b Nodes=n[201-400]\n"
        self.site.api.post("topologies/", json={"name": "hall", "text": hall}).raise_for_status()
        noise = {"name": "noise", "path": str(corpus)}
        self.site.api.post("datasets/", json=noise).raise_for_status()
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
        job = {"pool": "default", "command": self.ledger.script(body), **fields}
        return int(until(lambda: self._post("jobs/", job), "a submission", every_s=0.2)["id"])

    def cancel_the_hopeless(self) -> None:
        """A job whose dependency has failed stays queued until its owner gives up on it."""
        jobs = self.site.database.jobs()
        for job_id, job in jobs.items():
            has_failed = any(jobs[each].state not in (*ACTIVE, "succeeded") for each in job.after)
            if job.reason == "dependency_never" and has_failed:
                self._post(f"jobs/{job_id}/cancel/")

    def _keep_going(self) -> None:
        while not self._stopping.wait(0.15):
            if (room := self.allowed - len(self.accepted)) > 0:
                self._submit(min(self.random.randint(1, 8), room))
            for job_id, at in list(self._cancel_at.items()):
                if at < time.monotonic() and self._post(f"jobs/{job_id}/cancel/"):
                    del self._cancel_at[job_id]

    def _submit(self, count: int) -> None:
        """A call that fails may still have made its jobs. Those are judged like any other."""
        jobs = [self._job(len(self.accepted) + n) for n in range(count)]
        kinds = [str(job["name"]) for job in jobs]
        delays = [self.random.uniform(0, 4) for _ in kinds]
        while not (answer := self._post("jobs/", jobs)):
            if self._stopping.wait(0.3):
                return
        for kind, delay_s, job in zip(kinds, delays, answer, strict=True):
            if kind == "cancelled":
                self._cancel_at[job["id"]] = time.monotonic() + delay_s
            self.kinds[kind] += 1
            self.accepted.append(job["id"])
            if len(self.accepted) % JOBS_PER_RUN == 0:
                self.start_run(self.random.choice(list(RUNS)))
                with suppress(httpx.TransportError):  # Asking has its outlook worked out.
                    self.site.api.get(f"jobs/{job['id']}/why/")

    def _job(self, number: int) -> dict[str, object]:
        chance = random.Random(f"job {number} {self.seed}")  # The sizes of lots depend on timing.
        [kind] = chance.choices(list(KINDS), [each.weight for each in KINDS.values()])
        _, body, fields = KINDS[kind]
        script = self.ledger.script(body.format(steps=chance.randint(1, 5)))
        job = {"pool": "default", "name": kind, "command": script, **fields}
        if kind == "dependent" and self.accepted:
            job["after"] = [chance.choice(self.accepted[-20:])]
            job["after_outcome"] = chance.choice(["success", "any"])
        return job

    def _post(self, path: str, body: object = None) -> Any:
        """None if the service could not answer."""
        try:
            response = self.site.api.post(path, json=body)
        except httpx.TransportError:
            return None
        if response.is_server_error:
            return None
        assert response.is_success or response.status_code == 409, response.text
        return response.json()
