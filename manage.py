#!/usr/bin/env python
"""Django's commands, and Shunter's own for the server."""

import sys

from shunter.cli import main

if __name__ == "__main__":
    if sys.argv[1:2] not in (["up"], ["setup"], ["serve"], ["worker"]):
        sys.argv.insert(1, "manage")
    main()
