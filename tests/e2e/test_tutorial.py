"""Follows docs/tutorial.md: each command must succeed, and print the lines that it is shown to."""

import os
import pty
import re
import shlex
import subprocess
import sysconfig
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests.support.service import Service, clean_environment
from tests.support.waiting import until

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
MEASUREMENT = re.compile(r"[\d.]+ ?(s|min|h|[KMG]B?)\b.*")
"""A time or a size. It differs from run to run, so a line is compared only up to there."""
READ_ONLY = ("shunter why", "shunter profile")
"""These show work that is done in the background, so they are repeated until it is."""


def commands_and_output(language, block):
    if language == "sh":
        return block, []
    lines = block.splitlines()
    commands = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return "\n".join(commands), [line for line in lines if line and not line.startswith("$ ")]


def comparable(line):
    return MEASUREMENT.sub("", " ".join(line.split()))


def run_in_terminal(script, home):
    """Returns a script's status and output. Into a pipe, the commands would say less."""
    environment = clean_environment() | {"HOME": str(home), "NO_COLOR": "1", "COLUMNS": "200"}
    environment |= {"PYTHONIOENCODING": "utf-8", "no_proxy": "*"}
    ours, theirs = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["bash", "-ec", script], env=environment, **streams) as shell:
        os.close(theirs)
        output = b""
        with suppress(OSError):  # A terminal ends with EIO.
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    return shell.returncode, output.decode()


def works_as_shown(script, shown, home):
    status, output = run_in_terminal(script, home)
    print(f"{script}\n{output}")  # pytest shows this after a failure.
    printed = map(comparable, output.splitlines())
    return status == 0 and all(comparable(line) in printed for line in shown)


def test_the_tutorial_works_as_written(tmp_path):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text(), re.M | re.S)
    (_, install), (_, in_each_terminal), (_, start), *steps = blocks

    # This environment stands in for the first step's. test_commands.py installs for real.
    assert "pip install" in install
    folder = tmp_path / "shunter-tutorial"
    (folder / "venv/bin").mkdir(parents=True)
    (folder / "venv/bin/activate").write_text(
        f"PATH={shlex.quote(sysconfig.get_path('scripts'))}:$PATH"
    )
    program, command, *options = shlex.split(start)
    assert (program, command) == ("shunter", "up")
    service = Service(folder, *options, SHUNTER_CPU_LOCK_DIR=str(folder)).migrated()
    (service.home / "node-name").write_text("laptop")

    with service:
        for language, block in steps:
            commands, shown = commands_and_output(language, block)
            works = partial(works_as_shown, in_each_terminal + commands, shown, tmp_path)
            if commands.startswith(READ_ONLY):
                until(works, commands, timeout_s=60, every_s=0.5)
            else:
                assert works(), commands
        assert service.wait_for(5, "succeeded")["memory_mb"] < 1024
    assert "Traceback" not in service.log, service.log
