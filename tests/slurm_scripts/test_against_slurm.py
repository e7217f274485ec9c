"""Each script goes through a real sbatch and through ours, and must leave the same behind.

A line that begins with `#TEST` has shell words for the submitter: `before=` runs first, and
`options=` go to sbatch. `ordered` means that the order of a file's lines must be the same too.
"""

import difflib
import re
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import pytest

from tests.support.slurm import Slurm
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("slurm scripts")
SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.*"))
MANUAL = Path(__file__).parents[2] / "docs/coming-from-slurm.md"

ABSENT = [
    "SLURM_NODE_ALIASES",
    "SLURM_TOPOLOGY_ADDR",
    "SLURM_TOPOLOGY_ADDR_PATTERN",
    "SLURM_WORKING_CLUSTER",
    "SLURM_SRUN_COMM_PORT",
    "SLURM_STEP_LAUNCHER_PORT",
    "SLURM_UMASK",
    "SLURM_JOB_CPUS_PER_NODE_PACK_GROUP_0",
    "SLURM_SCRIPT_CONTEXT",
]
VARYING = re.compile(r"\b(SLURM_TASK_PID|SLURM_CLUSTER_NAME|SLURM_CONF)=.*")
OWN_MESSAGES = re.compile(r"((slurmstepd[\w-]*|shunter): |srun: Force Terminated).*\n")
# Slurm may free a step's CPUs a moment after its srun has returned.
WAITING = re.compile(r"srun: (Job \d+ step creation temporarily disabled|Step created for).*\n")


@pytest.fixture(scope="module")
def daemons():
    with Slurm("FirstJobId=70001") as cluster:
        yield cluster


@pytest.fixture
def slurm(daemons):
    yield daemons
    daemons.clear()


def run(script, folder, environment):
    """Returns how its jobs ended, and the files that they left."""

    def shell(command):
        done = subprocess.run(
            ["bash", "-c", command], cwd=folder, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout, done.stderr

    settings = _settings(script)
    (folder / script.name).write_bytes(script.read_bytes())
    call = f"sbatch {settings.get('options', '')} {script.name} {settings.get('arguments', '')}"
    status, said, complaint = shell(f"{settings.get('before', ':')}; {call}")
    if status:
        return [f"refused with {status}"], complaint
    until(lambda: not shell("squeue -h")[1], "the jobs to end", every_s=0.3)
    shown = shell(f"scontrol -o show job {said.split()[-1]}")[1]
    endings = sorted(re.findall(r"\bJobState=(\w+).* ExitCode=(\S+)", shown))
    assert endings, shown
    files = sorted(
        [
            f"==> {_plain(str(file.relative_to(folder)), folder)} {file.stat().st_mode:o}",
            *(list if "ordered" in settings else sorted)(_lines(file, folder)),
        ]
        for file in folder.rglob("*")
        if file.is_file() and file.name != script.name
    )
    return [_plain(said, folder), str(endings), *chain(*files)], complaint


def _settings(script):
    lines = re.findall("^#TEST (.*)", script.read_text(), re.MULTILINE)
    return dict(word.partition("=")[::2] for line in lines for word in shlex.split(line))


def _lines(file, folder):
    text = OWN_MESSAGES.sub("", WAITING.sub("", file.read_text()))
    text = VARYING.sub(r"\1", _plain(text, folder))
    lines = re.sub(r"\btasks (\d+)-(\d+):", r"task \1:", text).splitlines()
    return [line for line in lines if not any(f"{name}=" in line for name in ABSENT)]


def _plain(text, folder):
    return re.sub(r"(?<!\d)0*[78]\d{4}(?!\d)", "ID", text.replace(str(folder), "FOLDER"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_it_leaves_the_same_files_variables_and_exit_status(lab, slurm, work, script):
    theirs = Path(tempfile.mkdtemp(dir=slurm.work))
    kept = {name: lab.environment[name] for name in ("HOME", "LANG", "USER")}
    environment = kept | slurm.environment | {"PATH": "/usr/bin:/bin"}
    with ThreadPoolExecutor() as pool:
        in_slurm = pool.submit(run, script, theirs, environment)
        ours, complaint = run(script, work, lab.environment)
    differences = "\n".join(difflib.unified_diff(in_slurm.result()[0], ours, "Slurm", "Shunter"))
    assert not differences, f"{differences}\n{complaint}"
    assert ours[0].startswith("refused") == script.stem.startswith("refused"), complaint


def test_the_manual_names_each_variable_that_is_absent():
    assert [name for name in ABSENT if name not in MANUAL.read_text()] == []
