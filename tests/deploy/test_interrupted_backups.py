"""A backup's scratch folder holds a copy of the database, so none may be left in silence."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.deploy.commands import environment, shunter
from tests.support.service import SHUNTER, migrated_database

pytestmark = pytest.mark.xdist_group("deploy")


@contextmanager
def stalled_backup(home, *before):
    """A backup that has copied the rows, and waits for its output to be read."""
    shutil.copy(migrated_database(), home / "shunter.sqlite3")
    (home / "node-name").write_bytes(os.urandom(1 << 20))
    command, pipe = [*before, *SHUNTER, "backup", "-"], subprocess.PIPE
    with subprocess.Popen(command, env=environment(home), stdout=pipe, stderr=pipe) as process:
        process.stdout.read(1)
        assert scratch_folders(home)
        yield process


def scratch_folders(home):
    return list(home.glob(".shunter-scratch-*"))


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_leaves_no_copy_even_if_it_comes_twice(tmp_path, number):
    with stalled_backup(tmp_path) as process:
        process.send_signal(number)
        process.send_signal(number)
        process.communicate()
    assert (process.returncode, scratch_folders(tmp_path)) == (128 + number, [])


def test_under_nohup_a_backup_outlives_its_terminal(tmp_path):
    with stalled_backup(tmp_path, "nohup") as process:
        process.send_signal(signal.SIGHUP)
        process.communicate()
    assert (process.returncode, scratch_folders(tmp_path)) == (0, [])


def test_the_next_backup_names_the_copy_that_a_killed_one_left(tmp_path):
    with stalled_backup(tmp_path) as process:
        process.kill()
    [left] = scratch_folders(tmp_path)
    assert str(left) in shunter(tmp_path, "backup", tmp_path / "next").stderr.decode()
