#!/usr/bin/env python
"""Django's commands, and Shunter's `up` and `worker`."""

import sys

from shunter.cli import main

if __name__ == "__main__":
    if sys.argv[1:2] not in (["up"], ["worker"]):
        sys.argv.insert(1, "manage")
    main()
