"""Real jobs on a real service, while its parts are killed. See docs/drills.md."""
