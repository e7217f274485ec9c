"""One upgrade of a busy site from the release to today's code, and what each said of its data."""

import json
import shlex
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.release import answers
from tests.release.old_site import Site
from tests.release.processes import assert_runs_code_of, old_worker, run, without_scheduling
from tests.support import servers
from tests.support.revisions import WORKING_TREE
from tests.support.service import Service
from tests.support.slurm import Slurm
from tests.support.waiting import until

TIMERS = {"SHUNTER_TICK_S": "1", "SHUNTER_SLURM_POLL_S": "1", "SHUNTER_HEARTBEAT_TIMEOUT_S": "15"}
PRINT_EVENTS = """
import json
columns = ("id", "at", "kind", "job", "node", "by__username", "text")
print(json.dumps(list(Event.objects.values(*columns)), default=str))
"""


@dataclass
class Upgrade:
    site: Site
    silent_worker: subprocess.Popen
    """The release's worker. It is stopped by SIGSTOP, and its job was lost before the upgrade."""
    tokens: dict[str, str]
    paths: list[str]
    backup: Path
    before: dict
    """What the release said, as `record` gives it."""
    after: dict
    """What today's code said of the same data, before it scheduled anything."""
    old_events: list[dict]


def record(service, paths, tokens):
    said = {who: answers.ask(service, paths, token) for who, token in tokens.items()}
    return said | {"metrics": answers.metrics(service)}


@contextmanager
def upgraded(release, folder, database):
    """Gives the site once today's `shunter up` runs on it."""
    with ExitStack() as stack:
        variables = dict(TIMERS)
        if database == "postgres":
            variables["DATABASE_URL"] = stack.enter_context(servers.postgres())
        slurm = stack.enter_context(Slurm())
        service = Service(folder, "--cpus=4", "--gpus=2", program=release.shunter, **variables)
        stack.enter_context(service)
        assert_runs_code_of(release, service.process.pid)
        worker = stack.enter_context(old_worker(release, service, "annex"))
        stack.callback(worker.send_signal, signal.SIGCONT)

        site = Site(release, service, slurm)
        tokens = {"admin": (service.home / "token").read_text(), "user": site.add_user()}
        _fill(site, worker)
        service.stop()
        site.open_gate("ends during the upgrade")

        with without_scheduling(release, service):
            paths = answers.paths_of_every_object(service)
            before = record(service, paths, tokens)
        events = run(release, service.environment, "manage", "shell", "-v0", "-c", PRINT_EVENTS)
        run(release, service.environment, "backup", backup := folder / "backup.tar.gz")

        run(WORKING_TREE, service.environment, "setup")
        with without_scheduling(WORKING_TREE, service):
            after = record(service, paths, tokens)
        service.program = WORKING_TREE.shunter
        service.start()
        yield Upgrade(site, worker, tokens, paths, backup, before, after, json.loads(events))
        assert "Traceback" not in service.log, service.log


def _fill(site, worker):
    silent = site.submit_gated("lost with its node", "annex")
    worker.send_signal(signal.SIGSTOP)
    site.add_ended_jobs()
    site.add_active_jobs(shlex.join(WORKING_TREE.shunter))
    site.add_leases()
    site.add_slurm_jobs()
    site.add_topology()
    site.add_dataset()
    site.add_forecasts()
    site.add_imported_profiles()
    site.service.wait_for(silent, "lost")
    profile = f"jobs/{site.jobs['succeeded']}/profile/"
    until(lambda: site.service.get(profile)["samples"], "a job's samples")
