"""Every write to the scheduler's models. Pages, the API, the admin site and tasks all come here.

Rows are locked in one order: node, pool, then that pool's jobs, attempts and profiles. A plain
submission takes no lock.
"""
