import subprocess
import sys
from pathlib import Path

import pytest

from drills import disk
from tests.support import servers

ROOT = Path(__file__).parents[2]


def drill(*options):
    command = [sys.executable, "-m", "drills", "--seed=1", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(900)
def test_a_cluster_recovers_from_every_kind_of_fault():
    for name in ("redis-server", "influxd"):
        servers.program(name)
    servers.program("postgres", *servers.DEBIAN_POSTGRESQL)
    printed = drill("--set-up=cluster", "--jobs=50", "--at-once=8", "--outage-s=1")
    assert "50 jobs accepted" in printed


def test_a_flood_and_a_full_disk_harm_only_their_own_jobs():
    if not disk.can_mount():
        pytest.skip("mount namespaces are refused here")
    assert "holds  A job that was submitted meanwhile ran" in drill(
        "--set-up=disk", "--flood-mb=400"
    )
