"""A folder's way from `--upload` to a node."""

import os
import pwd
import subprocess
import tempfile
from pathlib import Path

import pytest

from shunter.cli.jobs import uploading
from shunter.errors import BadInput
from shunter.node import unpacking
from shunter.node.accounts import Account, CannotStart
from tests.scheduler.test_uploads import archive
from tests.shunter.node.builders import as_root
from tests.support import servers

UPLOAD = {"name": "code-1", "token": "", "url": ""}


class Server:
    """Stands where the client would, and keeps the archive."""

    def __init__(self, max_bytes=1 << 20):
        self.max_bytes = max_bytes

    def me(self):
        return {"max_upload_bytes": self.max_bytes}

    def upload(self, archive, **_):
        self.archive = archive
        return "code-1"


@pytest.fixture
def project(tmp_path, monkeypatch):
    servers.program("git")
    files = {".gitignore": "*.log\ndata/\n", "a.log": "", "data/big": "", "src/é x.py": "text"}
    for name, text in (files | {"run.sh": "true"}).items():
        (file := tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    (tmp_path / "code/run.sh").chmod(0o755)
    monkeypatch.chdir(tmp_path / "code")
    return tmp_path / "code"


def account_at(home, name=""):
    entry = list(pwd.getpwnam(name) if name else pwd.getpwuid(os.geteuid()))
    entry[5] = str(home)
    return Account(pwd.struct_passwd(entry), [] if name else None)


def unpacked(content, account, monkeypatch):
    monkeypatch.setattr(unpacking, "_fetch", lambda _: content)
    unpacking.unpack(UPLOAD, account)
    return unpacking.path_for(UPLOAD, account)


def files_in(folder):
    return sorted(str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file())


@pytest.mark.parametrize("is_repository", [True, False])
def test_it_arrives_less_what_git_ignores(project, tmp_path, monkeypatch, capsys, is_repository):
    if is_repository:
        subprocess.run(["git", "init", "-q"], check=True)
    (tmp_path / "key").write_text("hush")
    (project / "out").symlink_to(tmp_path / "key")
    (project / "in").symlink_to("run.sh")
    uploading.send(server := Server(), "")
    assert "Left out" in capsys.readouterr().err

    folder = unpacked(server.archive, account_at(tmp_path), monkeypatch)
    assert files_in(folder) == [".gitignore", "in", "run.sh", "src/é x.py"]
    modes = [(folder / name).stat().st_mode & 0o100 for name in ("run.sh", ".gitignore")]
    assert modes == [0o100, 0]


def test_a_folder_over_the_limit_is_refused_with_its_largest_parts(project):
    (project / "src/weights").write_bytes(os.urandom(4096))
    with pytest.raises(BadInput, match=r"limit of 2 KB, compressed. The largest parts are src,"):
        uploading.send(Server(max_bytes=2048), "")


def test_a_whole_home_is_never_sent(project, monkeypatch):
    (home := project.with_name("link")).symlink_to(project)
    monkeypatch.setenv("HOME", str(home))
    with pytest.raises(BadInput, match="whole home"):
        uploading.send(Server(), "")


def test_a_second_try_keeps_what_the_first_wrote(tmp_path, monkeypatch):
    (unpacked(archive(), account_at(tmp_path), monkeypatch) / "train.py").write_text("changed")
    folder = unpacked(archive(), account_at(tmp_path), monkeypatch)
    assert (folder / "train.py").read_text() == "changed"


def test_a_node_writes_nothing_outside_the_folder(tmp_path, monkeypatch):
    unpacked(archive("../../../up"), account_at(tmp_path), monkeypatch)
    assert files_in(tmp_path) == ["shunter-uploads/code-1/up"]


def test_a_damaged_archive_leaves_no_half_folder(tmp_path, monkeypatch):
    with pytest.raises(CannotStart, match="damaged"):
        unpacked(archive().replace(b"text", b"oops"), account_at(tmp_path), monkeypatch)
    assert list((tmp_path / "shunter-uploads").iterdir()) == []


@as_root
def test_it_is_unpacked_with_the_rights_of_the_jobs_account(monkeypatch):
    with tempfile.TemporaryDirectory() as home:
        account = account_at(home, "daemon")
        with pytest.raises(CannotStart, match="Permission denied"):
            unpacked(archive(), account, monkeypatch)
        account.hand_over(Path(home))
        assert (unpacked(archive(), account, monkeypatch) / "train.py").owner() == "daemon"
