"""Runs tasks on the nodes of this job, or else in a new one: srun [OPTION]... COMMAND..."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from scheduler.sbatch import request, values
from scheduler.sbatch.options import BadValue, Options
from shunter.common import amounts
from shunter.errors import ShunterError
from shunter.shims import complain, say, srun_options
from shunter.shims.srun_streams import StepStreams
from shunter.steps import layout, reservations
from shunter.steps.control import Control, Remote, terminal_size
from shunter.steps.launching import ThisJob
from shunter.steps.layout import NoLayout, Part, StepSize
from shunter.steps.wire import Order

SYNTAX = srun_options.SYNTAX
ALWAYS_PASSED_ON = ("SLURM", "SHUNTER_", "CUDA_", "PET_", "PYTHONUNBUFFERED")
BUSY = "Requested nodes are busy"


def run(arguments: list[str]) -> int:
    typed, command = srun_options.read(arguments)
    if typed.get("mpi") == "list":
        print(f"MPI plugin types are...\n\tnone\n{srun_options.NO_PMI}")
        return 0
    if not command:
        raise ShunterError("No command given to execute.")
    if ":" in command[:1]:
        raise ShunterError("`:` makes a heterogeneous step (hetjob), which Shunter cannot run.")
    try:
        srun_options.check_mpi(srun_options.inherited() | typed)
        job = ThisJob.find()
        if (
            job
            and job.allocation["token"]
            and typed.get("jobid") in (None, str(job.allocation["job"]))
        ):
            return Step(job, typed, command).run()
        # Imported here, since a step starts sooner without the client.
        from shunter.shims import srun_outside

        return srun_outside.run(typed, command)
    except BadValue as error:
        raise ShunterError(str(error)) from None


class Step:
    def __init__(self, job: ThisJob, typed: Options, command: list[str]) -> None:
        self.job, self.typed, self.command = job, typed, command
        self.options = srun_options.inherited() | dict(typed)
        self.job_id = job.allocation["job"]
        self.limit_s = values.get(typed, "time", amounts.seconds)
        self.wait_s = values.get(typed, "wait", amounts.whole_number)
        self.control: Control | None = None

    def run(self) -> int:
        self.job.wait_for_peers("srun")
        size, notes = srun_options.step_size(self.typed, self.options, self.job.allocation)
        for note in notes:
            self._tell(f"Warning: {note}")
        for warning in srun_options.warnings(self.typed):
            say("srun", f"warning: {warning}")
        try:
            parts = layout.place(
                size, reservations.whole(self.job.allocation), self.job.allocation["gpus"]
            )
            self.number = self.job.next_step_number()
            with self._reserved(size, parts) as parts:
                return self._run_tasks(size, parts)
        except NoLayout as error:
            raise ShunterError(f"Unable to create step for job {self.job_id}: {error}") from None

    @contextmanager
    def _reserved(self, size: StepSize, anywhere: list[Part]) -> Iterator[list[Part]]:
        """Wait for other steps. One that a step's task starts shares what that step has."""
        is_nested = "SHUNTER_STEP_ID" in os.environ
        if is_nested or "overlap" in self.options or not self.job.allocation["runs_once"]:
            yield anywhere
            return
        patience_s = values.get(
            self.typed, "immediate", lambda text: amounts.whole_number(text or "0")
        )
        since, has_waited = time.monotonic(), False

        def while_waiting() -> None:
            nonlocal has_waited
            if patience_s is not None and time.monotonic() - since >= patience_s:
                raise NoLayout(BUSY)
            if not has_waited:
                self._tell(
                    f"Job {self.job_id} step creation temporarily disabled, retrying ({BUSY})"
                )
            has_waited = True

        with reservations.reserved(
            size, self.job.allocation, self.job.folder.run, while_waiting
        ) as parts:
            if has_waited:
                self._tell(f"Step created for job {self.job_id}")
            yield parts

    def _run_tasks(self, size: StepSize, parts: list[Part]) -> int:
        orders = self.job.orders(
            self.command,
            size,
            parts,
            self.number,
            self._environment(),
            input_to=srun_options.input_ranks(self.options, size.tasks),
            binds_gpus="none" not in self.options.get("gpu-bind", ""),
        )
        for part in parts:
            self._adjust(orders[part.node], size, part)
        streams = StepStreams(self.options, orders.values())
        stdin, stdout, stderr = (
            streams.stdin(),
            streams.printer("output", 1),
            streams.printer("error", 2),
        )
        if not (remotes := self.job.reach(orders)):
            return 0
        grace_s = self.job.allocation["grace_s"]
        self.control = control = Control(remotes, stdout, stderr, stdin, grace_s, self._on_exit)
        if self.limit_s:
            control.later(self.limit_s, partial(self._stop, "DUE TO TIME LIMIT"))
        status = control.run()
        if control.problem:
            complain("srun", control.problem)
        return status

    def _adjust(self, order: Order, size: StepSize, part: Part) -> None:
        own = {"SLURM_DISTRIBUTION": "block" if size.tasks > size.nodes else "cyclic"}
        order["env"] = own | order["env"]
        if self.typed.keys() & {"exact", "exclusive", "cpus-per-task"} and part.cpus:
            order["env"]["SLURM_CPUS_ON_NODE"] = str(part.cpus)
        if "chdir" in self.typed:
            order["cwd"] = str(Path(order["cwd"], self.typed["chdir"]))
        if "pty" in self.typed:
            order["terminal"] = terminal_size()
        if "preserve-env" in self.typed:
            order["env"] |= {
                n: os.environ[n] for n in ("SLURM_NTASKS", "SLURM_NNODES") if n in os.environ
            }

    def _environment(self) -> dict[str, str]:
        items, found = request.exported(self.options), dict(os.environ)
        if "ALL" not in map(str.upper, items):
            kept = {*items, "PATH"}
            found = {k: v for k, v in found.items() if k in kept or k.startswith(ALWAYS_PASSED_ON)}
        found |= {
            name: value for name, is_set, value in (e.partition("=") for e in items) if is_set
        }
        for name in (
            "SLURM_CPUS_PER_TASK",
            "SLURM_JOB_NAME",
            "SLURM_DISTRIBUTION",
            "SLURM_GPUS_PER_TASK",
        ):
            option = name.removeprefix("SLURM_").lower().replace("_", "-")
            found |= {name: self.typed[option]} if option in self.typed else {}
        # Snakemake and others clear the job's variables before they call srun.
        return self.job.allocation["variables"] | found

    def _on_exit(self, remote: Remote, rank: int, status: int) -> None:
        assert self.control
        if status and "pty" not in self.typed:
            how = signal.strsignal(-status) if status < 0 else f"Exited with exit code {status}"
            complain("srun", f"{remote.node}: task {rank}: {how}")
        if status and self.options.get("kill-on-bad-exit", "0") != "0":
            self._stop()
        if self.wait_s and len(self.control.statuses) == 1:
            self.control.later(self.wait_s, self._stop)

    def _stop(self, why: str = "") -> None:
        if self.control and not self.control.is_terminating:
            self.control.terminate()
            self._tell(f"Terminating StepId={self.job_id}.{self.number} {why}".rstrip())

    def _tell(self, text: str) -> None:
        if "quiet" not in self.typed:
            say("srun", text)
