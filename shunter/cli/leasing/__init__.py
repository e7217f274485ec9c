"""The parts of `shunter lease`: the lease on the server, and the processes that run under it."""
