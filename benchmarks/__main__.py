"""`make bench`. It exits with 1 if a figure misses its target."""

import os
import platform
import sys
from itertools import chain

from benchmarks import scheduling, topology

print(f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}")
missed = False
for figure in chain(scheduling.measure(), topology.measure()):
    print(figure, flush=True)
    missed |= figure.misses
sys.exit(missed)
