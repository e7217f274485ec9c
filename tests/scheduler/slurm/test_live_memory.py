"""A real Slurm that enforces memory by cgroups, since only the kernel's kill gives `0:125`."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from scheduler.executors.slurm import clusters, discovery
from tests.scheduler.slurm.live import when
from tests.support.slurm import Slurm

pytestmark = [pytest.mark.django_db, pytest.mark.xdist_group("slurm")]


@pytest.fixture
def mount_point(tmp_path):
    """Stands for /sys/fs/cgroup, and keeps Slurm's cgroups below the one that the tests run in."""
    own = re.search(r":memory:/(.*)", Path("/proc/self/cgroup").read_text())
    if not own or not os.access(parent := Path("/sys/fs/cgroup/memory", own[1]), os.W_OK):
        pytest.skip("It needs the right to make memory cgroups of version 1")
    (top := parent / f"shunter-test-{os.getpid()}").mkdir()
    (tmp_path / "memory").symlink_to(top)
    yield tmp_path
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):  # A step's daemon may still be leaving it.
            Path(folder).rmdir()


def test_a_job_that_the_kernel_kills_is_out_of_memory_and_has_no_signal(mount_point, admin):
    cgroup = f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={mount_point}\n"
    cgroup += "ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n"
    with Slurm("TaskPlugin=task/cgroup", cgroup=cgroup) as slurm:
        discovery.discover(clusters.discover(by=admin, conf=str(slurm.conf)))
        number = slurm.sbatch(f"{sys.executable} -c 'b\"x\" * (400 << 20)'", "--mem=50")
        job = when(number, "out_of_memory")
        assert "ExitCode=0:125" in slurm.run("scontrol", "show", "job", str(number))
    assert job.signal is None
