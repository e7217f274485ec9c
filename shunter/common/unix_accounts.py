"""The Unix account that a process runs as, and the variables that go with an account."""

import os
import pwd
import shutil
from functools import cache

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def own_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwuid(os.geteuid())
    except KeyError:  # A container may run under a number that has no name.
        return pwd.struct_passwd((str(os.geteuid()), "", os.geteuid(), os.getegid(), "", "/", ""))


def identity(account: pwd.struct_passwd) -> dict[str, str]:
    name, shell = account.pw_name, account.pw_shell or "/bin/sh"
    return {"HOME": account.pw_dir, "USER": name, "LOGNAME": name, "SHELL": shell}


@cache
def bash() -> str:
    return shutil.which("bash", path=SYSTEM_PATH) or shutil.which("bash") or "bash"
