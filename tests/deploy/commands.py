"""Running `shunter` as its users do."""

import os
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from functools import partial

from shunter.common import linux
from tests.support.service import SHUNTER, clean_environment


def environment(home, **variables):
    return clean_environment() | {"SHUNTER_HOME": str(home), "no_proxy": "*"} | variables


def shunter(home, *arguments, status=0, given=b"", **variables):
    command, env = [*SHUNTER, *map(str, arguments)], environment(home, **variables)
    run = subprocess.run(command, env=env, input=given, capture_output=True, timeout=120)
    assert run.returncode == status, run.stderr.decode()
    return run


def refusal(home, *arguments, **variables):
    [line] = shunter(home, *arguments, status=1, **variables).stderr.decode().splitlines()
    return line


def change(file, statement):
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.execute(statement)


def set_up_at_once(*calls):
    """Each call is arguments and an environment. All must succeed, and one make the admin."""
    setups = [
        subprocess.Popen([*SHUNTER, *arguments], env=env, stdout=subprocess.PIPE, text=True)
        for arguments, env in calls
    ]
    printed = "".join(each.communicate(timeout=120)[0] for each in setups)
    assert {each.returncode for each in setups} == {0}
    assert printed.count("with the password") == 1


@contextmanager
def started(arguments, env, log):
    """Until the block ends, when SIGTERM must stop it cleanly."""
    with log.open("a") as output:
        process = subprocess.Popen(
            [*SHUNTER, *arguments],
            env=env,
            stdout=output,
            stderr=output,
            preexec_fn=partial(linux.die_with, os.getpid()),
        )
    try:
        yield process
    finally:
        process.terminate()
        status = process.wait(60)
    assert (status, "Traceback" in log.read_text()) == (0, False), log.read_text()
