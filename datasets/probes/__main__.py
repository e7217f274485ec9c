"""The child process: takes a probe's name, reads its arguments, and prints lines of JSON."""

import json
import sys
from collections.abc import Callable
from typing import Any

from datasets.probes import checks, speed, survey
from datasets.probes.shards import Shards

PROBES: dict[str, Callable[..., dict[str, Any]]] = {
    "survey": survey.survey,
    "check": checks.check,
    "sweep": speed.sweep,
}


def emit(**message: object) -> None:
    print(json.dumps(message), flush=True)


name, arguments = sys.argv[1], json.load(sys.stdin)
arguments["shards"] = Shards(arguments["shards"], arguments.pop("token_type"))
try:
    emit(result=PROBES[name](**arguments, progress=lambda share: emit(progress=share)))
except (OSError, EOFError, ValueError) as error:
    emit(error=f"Cannot read the file: {getattr(error, 'strerror', None) or error}.")
except MemoryError:
    emit(error="There is not enough memory for it.")
