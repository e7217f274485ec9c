"""A Slurm script on its way to the server, which reads its options.

What depends on where it is submitted is settled here: its folder, its environment, and local times.
"""

import os
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from scheduler.sbatch import directives, request, values
from scheduler.sbatch.directives import BadLine
from scheduler.sbatch.options import OF_THE_COMMAND, BadValue, Options, from_variables, merged
from scheduler.sbatch.sizes import Sizes
from shunter.cli.jobs import job_context
from shunter.cli.jobs.scripts import Script
from shunter.client.shapes import JobFields
from shunter.common import amounts, process_limits
from shunter.errors import BadInput
from topology.fabric.hostlist import fold

SLURM_VARIABLE = re.compile(r"\$\{?SLURM_")


def is_for_slurm(script: Script) -> bool:
    """Return whether it needs Slurm's options, variables or commands."""
    calls_slurm = directives.launchers(script.source or script.text) & {"srun", "scontrol"}
    return bool(
        directives.has_any(script.source) or SLURM_VARIABLE.search(script.source) or calls_slurm
    )


class Batch:
    def __init__(self, script: Script, typed: Options, *, reads_variables: bool = True) -> None:
        """`typed` are the options from sbatch's command line, which win."""
        self.script = script
        try:
            self.lines = directives.read(script.source)
        except BadLine as error:
            raise BadInput(f"{script.name}:{error.line}: {error}") from None
        self.overrides = merged(from_variables(os.environ) if reads_variables else {}, typed)
        self.options = merged(self.lines.options, self.overrides)

    @property
    def pool(self) -> str | None:
        with self._errors_located():
            return request.pool(self.options)

    def needs_each_node(self, given: JobFields) -> bool:
        """Return whether it asks for several nodes, and has no way to reach them from the first."""
        with self._errors_located():
            has_several = Sizes(self.options, given).names_several_nodes
        return has_several and not directives.launchers(self.script.source or self.script.text)

    def fields(
        self, given: JobFields, *, token: str, passed_on: bool, exports: Sequence[str] | None = None
    ) -> JobFields:
        """Return what to submit. The given fields win, and `exports` replace `--export`."""
        options = {o: value for o, value in self.options.items() if o not in OF_THE_COMMAND.values}
        with self._errors_located():
            request.fields(options, passed_on=passed_on)  # The server would not know the line.
            if begin := values.get(options, "begin", amounts.moment):
                options["begin"] = begin
            if nodelist := self._nodelist():
                options["nodelist"] = nodelist
            limits = values.get(self.options, "propagate", job_context.limits_named)
            env = self._environment(exports, token)
        found = JobFields(
            command=self.script.command(),
            sbatch=options | {"export": "NONE"},
            env=env,
            umask=process_limits.current_umask(),
            rlimits=job_context.limits(as_slurm_does=True) if limits is None else limits,
        )
        if "job-name" not in options:
            found["name"] = self.script.name
        workdir = job_context.folder(given.get("workdir", options.get("chdir", "")))
        return found | given | JobFields(workdir=workdir)

    def located(self, warnings: Iterable[str]) -> list[str]:
        """Name the file in the server's warnings about its lines."""
        return [re.sub(r"^Line (?=\d)", lambda _: f"{self.script.name}:", w) for w in warnings]

    def _nodelist(self) -> str:
        """Read the nodes from a file, if `--nodefile` or `--nodelist` names one."""
        named = self.options.get("nodelist", "")
        if not (file := self.options.get("nodefile") or (named if "/" in named else "")):
            return ""
        return fold(_read(file, "nodefile").replace(",", " ").split())

    def _environment(self, exports: Sequence[str] | None, token: str) -> dict[str, str]:
        if exports is None:
            exports = request.exported(self.options)
        if file := self.options.get("export-file"):
            path = f"/dev/fd/{file}" if file.isdecimal() else file
            exports = [each for each in _read(path, "export-file").split("\0") if "=" in each]
        found = job_context.environment(exports, token=token)
        if "export" in self.options and self.options["export"].upper() != "ALL":
            # Each `srun` passes on the same. The values are left out, since they may be secrets.
            names = (each.partition("=")[0] for each in request.exported(self.options))
            found.setdefault("SLURM_EXPORT_ENV", ",".join(names))
        here = {"SLURM_SUBMIT_DIR": job_context.folder(), "SLURM_SUBMIT_HOST": socket.gethostname()}
        if self.script.file:
            here["SHUNTER_SCRIPT"] = job_context.folder(str(self.script.file))
        return found | here

    @contextmanager
    def _errors_located(self) -> Iterator[None]:
        try:
            yield
        except BadValue as error:
            line = error.option not in self.overrides and self.lines.lines.get(error.option)
            raise BadInput(f"{self.script.name}:{line}: {error}" if line else str(error)) from None


def _read(file: str, option: str) -> str:
    try:
        return Path(file).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise BadValue(
            option, f"Cannot read {file}: {getattr(error, 'strerror', error)}."
        ) from None
