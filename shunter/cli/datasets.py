"""`shunter dataset check`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import typer
from django.core.exceptions import ValidationError

from bytewindows.finding import find
from core.words import counted
from datasets import description, splits
from datasets.probes import checks
from datasets.probes.shards import Shards
from shunter.cli import terminal

EXAMPLE = "  {length:,} in a row at {place} ({split}) are also at {first_place} ({first_split})"


class CheckOptions(NamedTuple):
    token_type: str
    header: int | None
    vocab_size: int | None
    splits: str
    seq_len: int
    max_overlap: float


def run(paths: Sequence[Path], options: CheckOptions, *, as_json: bool) -> int:
    """Return 1 for a fault in the files. An unreadable file or a bad option is a usage error."""
    try:
        answer = _check(paths, options)
    except ValidationError as error:
        faults = getattr(error, "message_dict", {"splits": error.messages})
        [(field, [message])] = faults.items()
        if field != "token_type":
            hint = "PATH" if field == "path" else f"--{field.replace('_', '-')}"
            raise typer.BadParameter(terminal.escape_controls(message), param_hint=hint) from None
        answer = checks.outcome([]) | {"passed": False, "error": message}
    except (OSError, EOFError) as error:
        message = terminal.escape_controls(f"Cannot read it: {error}")
        raise typer.BadParameter(message, param_hint="PATH") from None
    if as_json:
        terminal.show_json(answer)
    else:
        for line in [answer["error"]] if answer["error"] else _lines(answer, options):
            terminal.show(line)
    return 0 if answer["passed"] else 1


def _check(paths: Sequence[Path], options: CheckOptions) -> dict[str, Any]:
    spec = splits.parse_splits(splits.from_text(options.splits))
    found = {path: find(path) for path in paths}
    if empty := next((path for path in paths if not found[path]), None):
        raise ValidationError({"path": f"There is no file in, or like, {empty}."})
    files = [file for path in paths for file in found[path]]
    if len(set(files)) < len(files):
        raise ValidationError({"path": "A file is given twice."})
    spec = spec or splits.by_default(files)
    for folder in () if splits.patterns(spec) else filter(Path.is_dir, paths):
        description.require_one_kind(folder, found[folder])

    form = options.token_type, options.header, options.vocab_size
    described = description.describe({file: file for file in files}, spec, *form)
    shards = Shards(described.shards, described.token_type)
    for split in described.layout:
        splits.require_window(shards, split, options.seq_len)
    limits = options.seq_len, options.max_overlap
    result = checks.check(shards, described.layout, *limits, lambda _: None, options.vocab_size)
    facts = {"size": shards.size, "shards": len(shards.all), "layout": described.layout}
    return result | facts | {"warnings": described.warnings, "error": None}


def _lines(answer: dict[str, Any], options: CheckOptions) -> Iterator[str]:
    parts = ", ".join(f"{split['name']} {split['length']:,}" for split in answer["layout"])
    files = counted(answer["shards"], "file")
    yield f"{answer['size']:,} {answer['token_type']} tokens in {files}: {parts}."
    yield from (f"warning: {each}" for each in answer["warnings"])
    faults = [each for each in answer["checks"] if not each["passed"]]
    yield from ("error: in {split}, {evidence} [{code}]".format(**each) for each in faults)
    for each in answer["examples"] if any(f["code"] == "overlap" for f in faults) else ():
        yield EXAMPLE.format(**each)
    count = len(answer["checks"])
    verdict = f"{len(faults)} of {count} checks FAILED" if faults else f"All {count} checks passed"
    yield f"{verdict} at length {options.seq_len:,}."
