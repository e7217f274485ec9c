"""The files that a path, a folder or a pattern stands for."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path


def find(path: str | os.PathLike[str]) -> list[Path]:
    """Return the file, a folder's files, or those that match a last part such as `*.bin`.

    They are in order of name. Folders inside it and names that begin with a dot are left out.
    """
    folder, pattern = Path(path), "*"
    if not os.path.lexists(folder) and is_pattern(folder.name):
        folder, pattern = folder.parent, folder.name
    elif not folder.is_dir():
        return [folder]
    with os.scandir(folder) as entries:
        names = [each.name for each in entries if not (each.name[0] == "." or each.is_dir())]
    return [folder / name for name in sorted(names) if fnmatchcase(name, pattern)]


def is_pattern(name: str) -> bool:
    return not set(name).isdisjoint("*?[")


def matching(files: Sequence[Path], pattern: str) -> list[Path]:
    """Return the files that have this name, or else those whose name matches it."""
    exact = [file for file in files if file.name == pattern]
    return exact or [file for file in files if fnmatchcase(file.name, pattern)]
