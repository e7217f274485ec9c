"""Fetches the folder that was uploaded for a job, and unpacks it as the job's account."""

import io
import os
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shunter.common import uploads
from shunter.common.node_protocol import UploadedFolder
from shunter.node.accounts import Account, CannotStart

RETRY_DELAYS_S = (1, 2, 5, 10, 20, 30, 60)
DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def path_for(upload: UploadedFolder, account: Account) -> Path:
    return Path(account.entry.pw_dir, uploads.PARENT, upload["name"])


def unpack(upload: UploadedFolder, account: Account) -> None:
    """Make the folder, unless another node or an earlier try has: that one may hold results."""
    path = path_for(upload, account)
    try:
        with account.acting():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            if path.exists():
                return
        with zipfile.ZipFile(io.BytesIO(_fetch(upload))) as archive, account.acting():
            _extract(archive, path)
    except OSError as error:
        raise CannotStart(f"cannot unpack its folder in {path.parent}: {error.strerror}") from None
    except DAMAGED as error:
        raise CannotStart(f"its uploaded folder is damaged: {error}") from None


def _fetch(upload: UploadedFolder) -> bytes:
    import httpx  # Every job has a supervisor, and few need this.

    with _variables(upload["variables"]):
        client = httpx.Client(headers={"Authorization": f"Bearer {upload['token']}"}, timeout=60)
    with client:
        for delay_s in (0, *RETRY_DELAYS_S):
            time.sleep(delay_s)
            try:
                answer = client.get(f"{upload['url']}/api/v1/node/upload/")
            except httpx.RequestError as error:
                problem = str(error)
                continue
            if answer.is_success:
                return answer.content
            problem = f"the server answered {answer.status_code}"
            if answer.is_client_error:
                break
    raise CannotStart(f"cannot fetch its uploaded folder: {problem}")


@contextmanager
def _variables(variables: dict[str, str]) -> Iterator[None]:
    """Set them only for a moment, so that no job inherits a proxy's password."""
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]


def _extract(archive: zipfile.ZipFile, path: Path) -> None:
    """Make the folder appear whole. zipfile makes no links, and writes nothing outside it."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as parent:
        (draft := Path(parent, path.name)).mkdir()
        for member in archive.infolist():
            file = Path(archive.extract(member, draft))
            if member.external_attr >> 16 & 0o100:
                file.chmod(file.stat().st_mode | 0o111)
        try:
            draft.rename(path)
        except OSError:
            if not path.exists():  # Otherwise, a node that shares this home was first.
                raise
