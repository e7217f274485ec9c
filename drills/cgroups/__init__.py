"""Tries the shipped systemd units and cgroup v2 in a QEMU guest. See docs/workers.md."""
