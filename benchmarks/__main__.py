"""`make bench [ARGS="PART ..."]`. It exits with 1 if a figure misses its target."""

import os
import platform
import sys
from importlib import import_module

PARTS = (
    "scheduling",
    "scale",
    "load",
    "replay",
    "slurm",
    "client",
    "topology",
    "profiling",
    "loader",
)

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no benchmark {unknown.pop()}. Choose from {', '.join(PARTS)}.")
print(f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}")
missed = False
for part in sys.argv[1:] or PARTS:
    for figure in import_module(f"benchmarks.{part}").measure():
        print(figure, flush=True)
        missed |= figure.misses
sys.exit(missed)
