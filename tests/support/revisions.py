"""Installs a commit from git history beside the working tree, for tests and benchmarks.

Each commit gets a virtual environment of its own. It sees our installed packages, so pip adds only
those that the commit pins differently. It does not see the working tree: that is on our path
through a `.pth` file, and Python reads those only in an environment's own site-packages.
"""

import fcntl
import hashlib
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(sys.prefix, "revisions")


class UnknownRevision(Exception):
    pass


@dataclass(frozen=True)
class Installation:
    """A source tree, and a Python that imports it.

    Start it outside our checkout, since Celery puts the working folder first on the path.
    """

    source: Path
    python: Path

    @property
    def shunter(self) -> tuple[str, ...]:
        return (str(self.python), "-P", "-m", "shunter")


WORKING_TREE = Installation(ROOT, Path(sys.executable))


def install(revision: str) -> Installation:
    """Installs the revision, or finds it in the cache."""
    commit = _resolve(revision)
    our_pins = hashlib.sha256((ROOT / "requirements-dev.txt").read_bytes()).hexdigest()
    folder = CACHE / f"{commit[:12]}-{our_pins[:12]}"
    installation = Installation(folder / "source", folder / "venv" / "bin" / "python")
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in several processes.
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _unpack(commit, installation.source)
            _build_environment(installation)
            (folder / "installed").touch()
    _check_imports(installation)
    return installation


def _resolve(revision: str) -> str:
    command = ["git", "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"]
    try:
        found = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        raise UnknownRevision(
            f"git cannot find the commit {revision}. It needs a clone with its whole history."
        ) from None
    return found.stdout.strip()


def _unpack(commit: str, source: Path) -> None:
    source.mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)


def _build_environment(installation: Installation) -> None:
    environment = installation.python.parents[1]
    venv.create(environment, symlinks=True)
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "shared-dependencies.pth").write_text(sysconfig.get_path("purelib"))
    for arguments in (
        "pip install --quiet -r requirements-dev.txt",
        "pip install --quiet --no-deps --no-build-isolation --ignore-installed --editable .",
    ):
        command = [str(installation.python), "-P", "-m", *arguments.split()]
        subprocess.run(command, cwd=installation.source, check=True)


def _check_imports(installation: Installation) -> None:
    """Fails if the working tree leaks in, as through PYTHONPATH. It would be compared to itself."""
    code = "import bytewindows, config, scheduler, shunter\n"
    code += "for each in bytewindows, config, scheduler, shunter: print(each.__file__)"
    files = subprocess.check_output([installation.python, "-P", "-c", code], cwd="/", text=True)
    for file in files.splitlines():
        assert Path(file).is_relative_to(installation.source), f"the revision imports {file}"
