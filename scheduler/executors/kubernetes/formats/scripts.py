"""How a submitted script runs in a container: as one argument, since no file goes along."""

import re

MAX_BYTES = 128 * 1024 - 1
"""Linux's limit for one argument."""
TAKES_C = re.compile(r"(.*/)?((ba|da|a|k|z)?sh|python[0-9.]*)")


def interpreter(script: str) -> list[str]:
    """Return its shebang's words. The default is not bash, which many images lack."""
    first_line = script.lstrip().partition("\n")[0]
    return (first_line[2:].split() if first_line.startswith("#!") else []) or ["/bin/sh"]


def why_it_cannot_run(script: str) -> str:
    # To Perl and Ruby, -c means to check the syntax, and the job would seem to have succeeded.
    if not any(map(TAKES_C.fullmatch, interpreter(script))):
        return "In a container, a script's #! line must name a shell or Python."
    if len(script.encode()) > MAX_BYTES:
        return "In a container, a script must be under 128 KB."
    return ""
