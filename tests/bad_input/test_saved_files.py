"""Each way in for a file, with the file as people really save it."""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from typer.testing import CliRunner

from core.services import tokens
from profiling import stores
from profiling.models import ProfileImport, ProfileRun
from profiling.services import imports
from scheduler.executors.slurm.formats import sbatch as slurm
from scheduler.forecasting import replays
from scheduler.models import Job, Replay
from scheduler.sbatch import directives
from shunter.cli import app
from shunter.cli.jobs import batch, scripts
from shunter.node.script import _interpreter
from tests.bad_input.world import TRACE, undone
from tests.profiling.builders import line, write
from tests.scheduler.builders import worker_pool
from tests.support.api import Api
from topology.models import Revision

pytestmark = pytest.mark.usefixtures("db")

SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}
CONF = "# Hall\nSwitchName=top Switches=a\nSwitchName=a Nodes=n[1-4]\n"
YAML = "- topology: t\n  tree:\n    switches:\n    - switch: a\n      nodes: n[1-4]\n"
SAMPLES = line("RSS=7i") + line("RSS=9i,CPUTime=0.5", at=1)
SCRIPT = "#!/bin/sh\n#SBATCH -J café -c 4\n#SBATCH --time=1:00\necho ${BASH_VERSION:+bash} done\n"
REQUEST = {"pool": "farm", "nodes": 1, "cpus": 1, "gpus": 0, "priority": 0}
MARK = dict.fromkeys(["a byte-order mark", "UTF-16"], "byte-order mark")
"""Slurm would refuse the file, so that has to be said."""
WIDE = {"UTF-16": "UTF-16"}


class Readers:
    """Each takes a file's bytes, and returns what was read from it or else the error message."""

    def __init__(self, admin, pages, folder):
        self.admin, self.api, self.pages, self.folder = admin, Api(admin), pages, folder

    def topology_upload(self, content):
        return _topology(self._upload("topologies/", content, name="t"))

    def topology_text(self, content):
        return _topology(self.api.post("topologies/", {"name": "t", "text": _read(content)}))

    def topology_form(self, content):
        file = SimpleUploadedFile("f", content)
        return _topology(self.pages.post("/import-topology/", {"name": "t", "file": file}))

    def topology_command(self, content):
        result = CliRunner().invoke(app, "topology check - --json", content)
        return result.output if result.exit_code else json.loads(result.output)["result"]

    def trace_upload(self, content):
        self._upload("replays/", content)
        return replays.work(Replay.objects.get(), lambda _: None)

    def trace_command(self, content):
        return json.loads(CliRunner().invoke(app, "replay - --json", content).output)

    def samples_written(self, content):
        answer = write(tokens.issue(user=self.admin, name="test"), content)
        return answer.text or _samples()

    def samples_imported(self, content):
        self._upload("profile-imports/", content, cluster="c")
        return imports.perform(ProfileImport.objects.get(), lambda _: None), _samples()

    def script_text(self, content):
        return _job(self.api.post("jobs/", REQUEST | {"command": _read(content), "sbatch": {}}))

    def script_form(self, content):
        return _job(self.pages.post("/submit/", REQUEST | {"command": _read(content)}))

    def script_in_json(self, content):
        return _job(self.api.generic("POST", "jobs/", content, "application/json"))

    def script_command(self, content):
        (file := self.folder / "job.sh").write_bytes(content)
        script = scripts.of([str(file)])
        options = batch.Batch(script, {}).options
        return " ".join(script.warnings()) or (options, _printed(script.command()))

    def _upload(self, path, content, **fields):
        return self.api.post(
            path, {"file": SimpleUploadedFile("f", content), **fields}, "multipart"
        )


def _read(content):
    """As `jq -Rs` does, or a paste."""
    return content.decode(errors="replace")


def _topology(answer):
    if (revision := Revision.objects.first()) is None:
        return answer.text
    errors = [each["message"] for each in revision.findings if each["severity"] == "error"]
    groups = revision.network().document.in_effect.groups
    return " ".join(errors) or [(group.name, group.nodes, group.children) for group in groups]


def _samples():
    [track] = stores.current().read(ProfileRun.objects.get().key, 0, 2**32)
    return track.times.tolist(), track.column("RSS").tolist()


def _job(answer):
    job = Job.objects.first()
    if job is None:
        return answer.text
    return directives.read(job.command).options, job.name, job.cpus, _printed(job.command)


def _printed(script):
    return subprocess.check_output([*_interpreter(script), "-c", script])


@pytest.mark.parametrize(
    ("reader", "clean", "causes"),
    [
        (Readers.topology_upload, CONF, MARK),
        (Readers.topology_upload, YAML, MARK),
        (Readers.topology_text, CONF, MARK | WIDE),
        (Readers.topology_form, CONF, MARK),
        (Readers.topology_command, CONF, MARK),
        (Readers.trace_upload, TRACE, {}),
        (Readers.trace_command, TRACE, {}),
        (Readers.samples_written, SAMPLES, {}),
        (Readers.samples_imported, SAMPLES, {}),
        (Readers.script_text, SCRIPT, WIDE),
        (Readers.script_form, SCRIPT, WIDE),
        (Readers.script_in_json, json.dumps(REQUEST | {"command": SCRIPT}, indent=1) + "\n", {}),
        (Readers.script_command, SCRIPT, {}),
        (
            Readers.script_command,
            ": <<'END'\nEND\necho done\n",
            {"trailing spaces": "2: The space at"},
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_it_gives_the_clean_files_result_or_names_the_cause(
    admin, browse, home, settings, reader, clean, causes
):
    worker_pool(admin, "farm")
    readers, found = Readers(admin, browse(admin), home), {}
    for how, save in {"clean": str.encode, **SAVED}.items():
        settings.SHUNTER_HOME = Path(tempfile.mkdtemp(dir=home))
        stores.current.cache_clear()
        with undone():
            found[how] = reader(readers, save(clean))
    assert not isinstance(found["clean"], str)
    for how in SAVED:
        assert causes[how] in found[how] if how in causes else found[how] == found["clean"], how


def test_slurm_is_handed_the_shebang_that_follows_a_blank_line():
    assert slurm.script(["", " #!/bin/sh"], ["true"]) == "#!/bin/sh\ntrue"
