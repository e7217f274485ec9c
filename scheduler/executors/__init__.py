"""The server's side of a job that a cycle has started, for each kind of pool."""
