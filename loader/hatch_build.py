"""Adds the C kernel to a wheel, if it compiles. Both Shunter's and bytewindows' use it."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = Path(__file__).parent / "bytewindows"
KERNEL = "_kernel.abi3.so"


class KernelHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            self.compile(into=PACKAGE / KERNEL)
            return
        # `sources` renames only folders, and `force-include` would shadow an editable install.
        if stand_in := self.config.get("stand-in"):
            build_data["force_include"][str(PACKAGE.with_name("bundled.py"))] = stand_in
        self.scratch = tempfile.TemporaryDirectory()
        if self.compile(into=(kernel := Path(self.scratch.name, KERNEL))):
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")
            build_data["force_include"][str(kernel)] = f"{self.config['install-at']}/{KERNEL}"

    def compile(self, into: Path) -> bool:
        command = [*shlex.split(os.environ.get("CC") or "cc"), "-O3", "-Wall", "-shared", "-fPIC"]
        command += [f"-I{sysconfig.get_path('include')}", str(PACKAGE / "_kernel.c")]
        command += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        into.unlink(missing_ok=True)
        try:
            subprocess.run([*command, "-o", str(into)], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"bytewindows will use NumPy alone: {error}")
            return False
        return True
