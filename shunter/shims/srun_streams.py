"""A step's standard streams, as `--input`, `--output` and `--error` direct them."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from scheduler.sbatch import values
from scheduler.sbatch.options import Options
from shunter.common import file_patterns
from shunter.errors import ShunterError
from shunter.steps.printing import Printer
from shunter.steps.wire import Order

NO_FILE = ("all", "none")


class StepStreams:
    """A file for each task or node is opened there, by the runner. Any other is opened here."""

    def __init__(self, options: Options, orders: Iterable[Order]) -> None:
        self.options, self.variables = options, dict[int, dict[str, str]]()
        self.append = bool(values.get(options, "open-mode", values.appends))
        self.wanted = {stream: options.get(stream, "all") for stream in ("input", "output")}
        self.wanted["error"] = options.get("error", self.wanted["output"])
        self.own_files = {
            stream: pattern
            for stream, pattern in self.wanted.items()
            if file_patterns.names_each_task(pattern)
            and (stream == "input" or "label" not in options)
        }
        for order in orders:
            order["files"], order["append"], self.cwd = self.own_files, self.append, order["cwd"]
            self.variables |= {task["rank"]: order["env"] | task["env"] for task in order["tasks"]}
        self._open = cache(self._open_output)

    def stdin(self) -> int:
        if (
            (wanted := self.wanted["input"]) in NO_FILE
            or wanted.isdecimal()
            or "input" in self.own_files
        ):
            return 0
        try:
            return os.open(self._path(wanted, 0), os.O_RDONLY)
        except OSError as error:
            raise ShunterError(f"Could not open stdin file {wanted}: {error.strerror}") from None

    def printer(self, stream: str, own: int) -> Printer:
        wanted, targets = self.wanted[stream], dict[int, int]()
        for rank in self.variables if stream not in self.own_files else ():
            if wanted in ("all", str(rank)):
                targets[rank] = own
            elif wanted not in NO_FILE and not wanted.isdecimal():
                targets[rank] = self._open(self._path(wanted, rank))
        # A runner's own complaint must be seen, even where the tasks have files of their own.
        default = own if stream in self.own_files else None
        return Printer(
            lambda rank: targets.get(rank, default),
            label_width=len(str(len(self.variables) - 1)) * ("label" in self.options),
            by_lines=len(self.variables) > 1 and not self.options.keys() & {"unbuffered", "pty"},
        )

    def _path(self, pattern: str, rank: int) -> Path:
        letters = file_patterns.of_variables(self.variables[rank])
        return Path(self.cwd, file_patterns.expand(pattern, letters))

    def _open_output(self, path: Path) -> int:
        try:
            return file_patterns.open_output(path, append=self.append)
        except OSError as error:
            raise ShunterError(f"Could not open output file {path}: {error.strerror}") from None
