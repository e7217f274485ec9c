"""Demo data, made through the services as any user's would be."""

from scheduler.demo.queues import LEASE_POOL, exists, require_own_database, seed_jobs, seed_leases
from scheduler.demo.training import seed_training

__all__ = [
    "LEASE_POOL",
    "exists",
    "require_own_database",
    "seed_jobs",
    "seed_leases",
    "seed_training",
]
