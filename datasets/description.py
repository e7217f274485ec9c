"""Works out what some files hold, and how they are split. It needs neither settings nor rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from django.core.exceptions import ValidationError

from bytewindows import formats
from core.words import listed
from datasets import splits
from datasets.probes import suspicions
from datasets.probes.base import SplitRange
from datasets.probes.shards import FileStamp, Shard, Shards
from datasets.splits import kind_of

MAX_SHARDS = 20_000


class Description(NamedTuple):
    """The fields of a dataset that follow from its files."""

    shards: list[Shard]
    token_type: str
    header: int | None
    """None if each file has a header that says its own size."""
    asked_splits: splits.SplitSpec
    layout: list[SplitRange]
    warnings: list[str]


def describe(
    files: Mapping[Path, Path],
    spec: splits.SplitSpec,
    token_type: str = "",
    header: int | None = None,
    vocab_size: int | None = None,
) -> Description:
    """`files` leads from each file as it was found to its real path. Raises ValidationError."""
    groups = splits.file_groups(spec, list(files))
    found = [file for group in groups for file in group]
    if len(found) > MAX_SHARDS:
        raise _invalid(f"It has {len(found):,} files, and there can be {MAX_SHARDS:,} at most.")
    real = [files[file] for file in found]
    [(commonest, count)] = Counter(path.resolve() for path in real).most_common(1)
    if count > 1:
        raise _invalid(f"{commonest} is given twice, perhaps once through a link.")
    stamps = list(map(_readable, real))
    if not any(stamp.size for stamp in stamps):
        raise _invalid("The file is empty." if len(real) == 1 else "The files are all empty.")
    try:
        token_type, header, sizes = _format(real, token_type, header)
        for path, stamp, size in zip(real, stamps, sizes, strict=True):
            formats.count_tokens(path, stamp.size, token_type, size)
    except ValueError as error:
        raise ValidationError({"token_type": f"{error}."}) from None
    if (vocab_size or 0) > (ids := 256 ** formats.TOKEN_TYPES[token_type].itemsize):
        raise ValidationError({"vocab_size": f"{token_type} tokens have only {ids:,} ids."})

    rows = zip(_names(found), map(str, real), sizes, stamps, strict=True)
    shards = Shards([(name, path, size, *stamp) for name, path, size, stamp in rows], token_type)
    layout = splits.layout(spec, shards, list(map(len, groups)))
    warnings = suspicions.warnings(shards)
    if splits.mixes_named_splits(spec, found):
        warnings.append(
            "The files are named after splits, and these shares mix them. Name the files."
        )
    if left_out := sorted(
        f.name for f in files.keys() - set(found) if kind_of(f) == kind_of(found[0])
    ):
        warnings.append(f"No split has {listed(left_out)}.")
    return Description(shards.all, token_type, header, spec, layout, warnings)


def require_one_kind(folder: Path, files: Sequence[Path]) -> None:
    """Refuse a folder whose script, notes or index would be taken for tokens."""
    if len(kinds := sorted({kind_of(file) for file in files})) > 1:
        shown = listed([kind or "no suffix" for kind in kinds])
        example = folder / f"*{splits.main_kind(files)}"
        raise _invalid(f"It has files of several kinds: {shown}. Give a pattern such as {example}.")


def _format(
    paths: Sequence[Path], token_type: str, header: int | None
) -> tuple[str, int | None, list[int]]:
    """Return the token type, the header to store, and each file's. A given one is believed."""
    read = {path: formats.read_header(path) for path in paths} if header is None else {}
    if not (headers := {path: each for path, each in read.items() if each}):
        return token_type or "uint8", header or 0, [header or 0] * len(paths)
    first, own = next(iter(headers.items()))
    if bare := next((path for path in paths if path not in headers), None):
        raise ValueError(f"{first} is {own.kind}, and {bare} has no header")
    if token_type not in ("", shared := formats.shared_type(headers)):
        raise ValueError(f"{first} is {own.kind} of {shared} tokens, not of {token_type}")
    return shared, None, [headers[path].size for path in paths]


def _readable(path: Path) -> FileStamp:
    try:
        with formats.open_regular(path) as (_, found):
            return FileStamp.of(found)
    except ValueError as error:
        raise _invalid(f"{error}.") from None
    except OSError as error:
        raise _invalid(f"Cannot read {path}: {error.strerror}.") from None


def _names(files: Sequence[Path]) -> list[str]:
    """Only a command can be given files of one name, from several folders."""
    names = [file.name for file in files]
    return names if len(set(names)) == len(names) else list(map(str, files))


def _invalid(message: str) -> ValidationError:
    return ValidationError({"path": message})
