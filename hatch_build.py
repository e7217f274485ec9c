"""Puts `datasets/loader` in the wheel as `bytewindows`, with its C kernel if that compiles."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNEL = "_kernel.abi3.so"


class LoaderHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        loader = Path(self.root, "datasets", "loader")
        if version == "editable":  # The link `bytewindows` in the checkout leads here.
            self.compile(loader, into=loader / KERNEL)
            return
        files = [file for file in loader.iterdir() if file.suffix in (".py", ".pyi", ".typed")]
        self.scratch = tempfile.TemporaryDirectory()
        if self.compile(loader, into=(kernel := Path(self.scratch.name, KERNEL))):
            files.append(kernel)
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")
        build_data["force_include"] |= {str(file): f"bytewindows/{file.name}" for file in files}

    def compile(self, loader: Path, into: Path) -> bool:
        command = [*shlex.split(os.environ.get("CC") or "cc"), "-O3", "-Wall", "-shared", "-fPIC"]
        command += [
            f"-I{sysconfig.get_path('include')}",
            str(loader / "_kernel.c"),
            "-o",
            str(into),
        ]
        command += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        into.unlink(missing_ok=True)
        try:
            subprocess.run(command, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"bytewindows will use NumPy alone: {error}")
            return False
        return True
