#!/usr/bin/env python
"""Django's commands, and Shunter's own for the server."""

import sys

from shunter.cli import main

OURS = {"up", "setup", "serve", "worker", "backup", "restore", "move"}

if __name__ == "__main__":
    if OURS.isdisjoint(sys.argv[1:2]):
        sys.argv.insert(1, "manage")
    main()
