"""Shows and changes jobs: scontrol [OPTION]... COMMAND

show hostnames|hostlist|hostlistsorted [LIST]
show job|node|partition [NAME]
show config
hold|release|requeue ID...
update JobId=ID NAME=VALUE...
write batch_script ID [FILE]
ping
"""

import os
import re
from pathlib import Path

from shunter.common.command_lines import Syntax
from shunter.errors import ShunterError
from shunter.shims import version_line
from topology.fabric import hostlist

SYNTAX = Syntax("all/a details/d oneliner/o quiet/Q verbose/v hide local")
MAX_HOSTS = 1 << 20


def run(arguments: list[str]) -> int:
    options, words = SYNTAX.anywhere(arguments)
    match [word.lower() for word in words[:2]]:
        case ["show", "hostname" | "hostnames"]:
            return _show_hostnames(words[2:])
        case ["show", "hostlist" | "hostlistsorted" as kind]:
            return _show_hostlist(words[2:], is_sorted=kind.endswith("sorted"))
        case ["version"]:
            print(version_line())
            return 0
    # Imported here, so that the commands above need no server and start sooner.
    from shunter.shims import scontrol_jobs

    return scontrol_jobs.run(words, on_one_line="oneliner" in options)


def _show_hostnames(words: list[str]) -> int:
    own = os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST")
    if not (text := words[0] if words else own):
        raise ShunterError("host list is empty")
    print("\n".join(_hosts(text)))
    return 0


def _show_hostlist(words: list[str], *, is_sorted: bool) -> int:
    if not words:
        raise ShunterError("host list is empty")
    try:
        text = Path(words[0]).read_text(encoding="utf-8-sig") if "/" in words[0] else words[0]
    except (OSError, UnicodeError) as error:
        raise ShunterError(f"Cannot read {words[0]}: {error}") from None
    names = _hosts(",".join(text.split()))
    if is_sorted:
        names.sort(key=lambda name: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name))
    print(hostlist.fold(names))
    return 0


def _hosts(text: str) -> list[str]:
    try:
        return hostlist.expand(text, limit=MAX_HOSTS)
    except ValueError as error:
        raise ShunterError(f"Invalid hostlist: {error}") from None
