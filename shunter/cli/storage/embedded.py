"""The SQLite files of a data folder."""

import os
import subprocess
import sys
from pathlib import Path

from shunter.errors import ShunterError

ROWS = "shunter.sqlite3"
MOVED_ROWS = "shunter.sqlite3.moved"
SAMPLES = "samples.sqlite3"


def migrate(folder: Path) -> None:
    """Migrate a folder's database in a subprocess: data migrations write to the default one."""
    environment = os.environ | {"SHUNTER_HOME": str(folder), "DATABASE_URL": ""}
    command = [sys.executable, "-P", "-m", "shunter", "manage", "migrate", "--skip-checks"]
    run = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if run.returncode:
        cause = run.stderr.strip().rpartition("\n")[2] or f"exit status {run.returncode}"
        raise ShunterError(f"Cannot migrate {folder / ROWS}: {cause}")
