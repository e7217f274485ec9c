"""What shared code may ask of a kind of pool.

An executor extends `placing.PlacingExecutor` if Shunter chooses its jobs' nodes, and
`external.ExternalExecutor` if an outside system does.
"""

from __future__ import annotations  # The models import this module.

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence, Set
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar

from scheduler import engine
from scheduler.engine.policies import PolicyChain

if TYPE_CHECKING:
    from django.contrib.auth.models import User
    from django.db.models import QuerySet

    from scheduler.models import Attempt, Job, Pool

Starts = Mapping[int, Sequence[engine.Placement]]
"""The jobs that a cycle lets go, by id and in its order."""


class Executor(ABC):
    """One instance serves all pools of its kind, in every process, so it keeps no state."""

    name: ClassVar[str]
    """The value of `Pool.executor`, of at most 10 characters."""
    label: ClassVar[str]
    """A word for the pool's tag."""
    summary: ClassVar[str]
    """A clause that follows the label in the form for a new pool."""
    submit_label: ClassVar[str] = "Submit a job"
    settings: ClassVar[tuple[str, ...]] = ()
    """The fields of `Pool` that it uses, of those that not every kind does."""

    # What it can do

    places_jobs: ClassVar[bool]
    """Shunter chooses each job's nodes, and so can forecast and suggest."""
    runs_commands: ClassVar[bool] = True
    """Its jobs have a script, output, a profile and retries, and take time to stop."""
    nodes_join: ClassVar[bool] = False
    """Machines join with a token, and are up while they report."""
    is_renewed: ClassVar[bool] = False
    """Its jobs have an outside holder, who renews them and gives them back."""
    controls_processes: ClassVar[bool] = False
    """Its running jobs can be signalled, requeued, and joined with a terminal."""
    passes_on_sbatch: ClassVar[bool] = False
    """A script's sbatch options go on to a system that knows them all."""
    runs_images: ClassVar[bool] = False
    """Its jobs are containers, which have an image and no profile."""
    controls: ClassVar[tuple[str, ...]] = ()
    """Those of `rules.CONTROLS` that a job may set although its processes cannot be signalled."""

    @property
    def has_profiles(self) -> bool:
        return self.runs_commands and not self.runs_images

    # Only where Shunter connects to something

    nodes_from: ClassVar[str] = ""
    """The system whose nodes the pool mirrors. They cannot be changed here."""
    setup_page: ClassVar[str] = ""
    """The name of the URL at which an admin connects the system."""
    status_page: ClassVar[str] = ""
    """The name of the URL that shows a pool's connection."""
    job_panel: ClassVar[str] = ""
    """A template for the job's page, which says what the job is in that system."""

    # Only for an outside system

    system: ClassVar[str] = ""
    """The system's name, as sentences and reasons give it."""
    tools: ClassVar[str] = ""
    """The system's own commands for changing a job, as in "Use scancel on 12"."""
    task_queue: ClassVar[str] = ""
    """The Celery queue of the worker that can reach the system."""

    # Pools. These have defaults, and the caller holds the pool's lock.

    def prepare_pool(self, pool: Pool, given: Set[str]) -> None:  # noqa: B027
        """Fill in what a new pool lacks. `given` names the fields that its creator set."""

    def check_pool(self, pool: Pool, changed: Set[str], by: User) -> None:  # noqa: B027
        """Refuse new settings that this kind of pool cannot take, or not from this admin."""

    def pool_changed(self, pool: Pool, changed: Set[str]) -> None:  # noqa: B027
        """Act on the pool's new settings. `changed` names their fields."""

    def admitted(self, pool: Pool, node_is_root: bool) -> frozenset[engine.Standing]:
        """Return whose jobs a node of the pool may take."""
        return frozenset(engine.Standing)

    # Cycles

    @abstractmethod
    def chain(self, pool: Pool, site_plugins: Sequence[engine.Plugin]) -> PolicyChain:
        """Return the plugins that decide which of the pool's jobs go next."""

    @abstractmethod
    def holders(self, pool: Pool) -> QuerySet[Attempt]:
        """Return the attempts that count against the pool's capacity, quotas and caps."""

    @abstractmethod
    def start(self, pool: Pool, starts: Starts, now: datetime) -> None:
        """Start the jobs, or hand them over, within the cycle's commit."""

    # Jobs

    def prepare_job(self, job: Job) -> None:  # noqa: B027
        """Fill in what follows from the fields of a new or changed job."""

    def faults(self, job: Job) -> dict[str, str]:
        """Return what this kind of pool cannot honour in the job, as a message for each field."""
        return {}

    def take_back(self, job: Job) -> bool:
        """Try to regain sole control of a queued job, and return whether Shunter has it."""
        return True

    def notify(self, pool: Pool, job_ids: Collection[int]) -> None:  # noqa: B027
        """Have whatever runs the jobs told, after commit, of a new stop or hold."""

    def limit_changed(self, job: Job) -> None:  # noqa: B027
        """Have a running job's new time limit enforced, or raise Conflict if it cannot be."""

    def released(self, pool: Pool, job_ids: Collection[int]) -> None:  # noqa: B027
        """Act on jobs that held resources, and were ended with no process to wait for."""

    def instruct(self, attempts: Sequence[Attempt], instruction: Mapping[str, Any]) -> None:
        """Have an instruction sent to the attempts. Only called where `controls_processes`."""
        raise NotImplementedError

    def renew(self, job: Job) -> None:
        """Note a sign of life from the job's holder. Only called where `is_renewed`."""
        raise NotImplementedError

    def finish(self, job: Job, *, by: User, exit_code: int) -> None:
        """End the job because its holder gave it back. Only called where `is_renewed`."""
        raise NotImplementedError

    def expires_at(self, job: Job) -> datetime | None:
        """Return the earliest time at which the job is reclaimed unless it is renewed."""
        return None

    def describe(self, job: Job, where: str, took: str, detail: str) -> str:
        """Return the sentence for a job that has left the queue, if the shared one will not do."""
        return ""

    def estimate(self, job: Job) -> tuple[float | None, str]:
        """Ask the outside system when a draft would start. Return that time, or else why not."""
        return None, f"{self.system} gives no estimate for it"

    def quote(self, figures: Mapping[str, Any]) -> str:
        """Return the outside system's own words for the reason that has these figures."""
        return ""

    def output_location(self, attempt: Attempt) -> str:
        """Say where an attempt's whole output is kept, as in "on n1, in its log folder"."""
        return f"on {attempt.node_name}"

    def tick(self) -> None:  # noqa: B027
        """Notice what only time changes, in all pools of this kind. It runs every few seconds."""

    def seed_demo(self, by: User) -> None:  # noqa: B027
        """Add a made-up pool of this kind to the demo, unless it is there."""
