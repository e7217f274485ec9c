"""Runs real jobs on a real service while injecting faults. See docs/drills.md."""
