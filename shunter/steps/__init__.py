"""Steps: a command that runs as several tasks, on the nodes of a job.

`srun` or `shunter step` chooses the nodes (`layout`, `reservations`), and calls the supervisor of
each at its gate. That starts a `runner` as the job's account, which starts the tasks. From then on
the caller's `control` talks to the runners directly, so a step needs no server. A runner kills its
tasks when its connection ends.
"""
