"""`make bench`. It exits with 1 if a figure misses its target."""

import os
import platform
import sys

from benchmarks import scheduling

print(f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}")
missed = False
for figure in scheduling.measure():
    print(figure, flush=True)
    missed |= figure.misses
sys.exit(missed)
