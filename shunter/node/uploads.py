"""Getting an upload to a job, when it lies in the server's data folder."""

import os
import shutil

from shunter.node.accounts import Account, CannotStart
from shunter.node.job_folder import JobFolder


def readable_path(upload: str, account: Account, folder: JobFolder) -> str:
    """Return where the job can read the upload: in place, or else in a copy of its own.

    A hard link would cost less, but alters the file's change time, by which the server notices
    that a dataset has changed.
    """
    if not os.access(upload, os.R_OK):
        raise CannotStart(
            f"this node cannot read its dataset, {upload}; an admin must point "
            "SHUNTER_DATASET_UPLOADS at a shared folder, and the file be uploaded again"
        )
    if account.is_own:
        return upload
    copy = folder.path / "dataset"
    try:
        copy.touch(0o400)
        shutil.copyfile(upload, copy)
    except OSError as error:
        raise CannotStart(f"cannot copy its dataset to {folder.path}: {error.strerror}") from None
    account.hand_over(copy)
    return str(copy)
