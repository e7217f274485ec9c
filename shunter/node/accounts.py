"""The Unix account that a job runs as."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from shunter.common.node_protocol import Spec
from shunter.common.unix_accounts import own_account


class CannotStart(Exception):
    pass


class Account(NamedTuple):
    entry: pwd.struct_passwd
    groups: list[int] | None
    """None if it is the supervisor's own account, and nothing needs switching."""

    @classmethod
    def for_job(cls, spec: Spec) -> Self:
        if os.geteuid() == 0 and spec["account"]:
            try:
                entry = pwd.getpwnam(spec["account"])
            except KeyError:
                raise CannotStart(f"this node has no Unix account {spec['account']!r}") from None
            if entry.pw_uid == 0:
                raise CannotStart(f"the Unix account {entry.pw_name!r} is root")
            return cls(entry, os.getgrouplist(entry.pw_name, entry.pw_gid))
        if not spec["may_use_own_account"]:
            raise CannotStart("it may not run as the worker's own account")
        return cls(own_account(), None)

    @property
    def is_own(self) -> bool:
        return self.groups is None

    def popen_options(self) -> dict[str, Any]:
        if self.is_own:
            return {}
        return {"user": self.entry.pw_uid, "group": self.entry.pw_gid, "extra_groups": self.groups}

    def switch(self) -> None:
        """Become this account for good, as `popen_options` would have a child do."""
        if self.groups is not None:
            os.setgroups(self.groups)
            os.setgid(self.entry.pw_gid)
            os.setuid(self.entry.pw_uid)

    def hand_over(self, *files: os.PathLike[str] | int) -> None:
        for file in () if self.is_own else files:
            os.chown(file, self.entry.pw_uid, self.entry.pw_gid)

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Use files with this account's rights, and not with root's."""
        if self.groups is None:
            yield
            return
        groups, gid = os.getgroups(), os.getegid()
        try:
            os.setgroups(self.groups)
            os.setegid(self.entry.pw_gid)
            os.seteuid(self.entry.pw_uid)
            yield
        finally:
            os.seteuid(0)
            os.setegid(gid)
            os.setgroups(groups)
