"""Packs the current folder for `--upload`, less what git ignores."""

import io
import os
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from core.words import counted, listed, size
from shunter.cli import terminal
from shunter.client import Client
from shunter.common import uploads
from shunter.errors import BadInput, ShunterError

LIST_FILES = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


def send(client: Client, key: str) -> str:
    """Upload the current folder, and return the name by which a job asks for it."""
    if not (max_bytes := client.me().get("max_upload_bytes")):
        raise ShunterError("This server is too old to take --upload.")
    folder = Path.cwd()
    if Path.home().resolve().is_relative_to(folder):
        raise BadInput("--upload would send your whole home, keys and all. Change to a project.")
    files = sorted(set(_files(folder)))
    archive = pack(folder, files, max_bytes)
    name = client.upload(archive, name=folder.name or "folder", key=key)
    sent = f"Sent {counted(len(files), 'file')} ({size(len(archive) / 1024)})."
    terminal.note(f"{sent} It runs in ~/{uploads.PARENT}/{name}, and its results stay there.")
    return name


def pack(folder: Path, files: list[Path], max_bytes: int) -> bytes:
    """Return a ZIP archive without dates, so that the same files give the same bytes."""
    sizes = {file: file.stat().st_size for file in files}
    if len(files) > uploads.MAX_FILES:
        raise _too_large(f"{uploads.MAX_FILES:,} files", folder, dict.fromkeys(files, 1))
    if sum(sizes.values()) > uploads.MAX_UNPACKED_BYTES:
        raise _too_large(size(uploads.MAX_UNPACKED_BYTES / 1024), folder, sizes)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for file in files:
            member = zipfile.ZipInfo(str(file.relative_to(folder)))
            member.external_attr = file.stat().st_mode << 16
            try:
                archive.writestr(member, file.read_bytes(), zipfile.ZIP_DEFLATED)
            except (OSError, UnicodeError) as error:
                why = getattr(error, "strerror", "its name is not UTF-8")
                raise BadInput(f"Cannot upload {member.filename!a}: {why}.") from None
            if packed.tell() > max_bytes:
                break
    if packed.tell() > max_bytes:
        raise _too_large(f"{size(max_bytes / 1024)}, compressed", folder, sizes)
    return packed.getvalue()


def _files(folder: Path) -> Iterator[Path]:
    """Yield what git does not ignore. A link to a file in the folder counts as that file."""
    for path in (folder / name for name in _listed_by_git(folder)):
        if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(folder)):
            terminal.warn(f"Left out {path}, a link to a folder or out of this one.")
        elif path.is_dir():  # A submodule, or a repository within this one.
            yield from _files(path) if (path / ".git").exists() else ()
        elif path.is_file():
            yield path


def _listed_by_git(folder: Path) -> list[str]:
    if any((each / ".git").exists() for each in (folder, *folder.parents)):
        if not (names := _git(folder, *LIST_FILES)):
            raise BadInput(f"There is nothing to upload: git ignores all of {folder}.")
        return names
    with tempfile.TemporaryDirectory() as empty:  # So that .gitignore counts here too.
        _git(folder, "init", "--quiet", "--bare", empty)
        return _git(folder, f"--git-dir={empty}", "--work-tree=.", *LIST_FILES)


def _git(folder: Path, *arguments: str) -> list[str]:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    except FileNotFoundError:
        raise ShunterError("--upload needs git, to tell which files it ignores.") from None
    except subprocess.CalledProcessError as error:
        raise ShunterError(f"git cannot list the files: {os.fsdecode(error.stderr)}") from None
    return list(filter(None, os.fsdecode(done.stdout).split("\0")))


def _too_large(limit: str, folder: Path, weights: dict[Path, int]) -> BadInput:
    totals: dict[str, int] = {}
    for file, weight in weights.items():
        top = file.relative_to(folder).parts[0]
        totals[top] = totals.get(top, 0) + weight
    largest = listed(sorted(totals, key=totals.__getitem__, reverse=True)[:3])
    advice = f"The largest parts are {largest}. Add what the job can do without to .gitignore."
    return BadInput(f"This folder is over the limit of {limit}. {advice}")
