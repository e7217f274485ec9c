"""The scheduling engine: a snapshot in, decisions out. No Django, no database, no clock.

The names below are the plugin protocol, which docs/plugins.md describes.
"""

from scheduler.engine.chain import Chain, PluginError
from scheduler.engine.cycle import Decisions, run_cycle
from scheduler.engine.protocol import Filtered, Plugin, Reason, Reservation
from scheduler.engine.snapshot import (
    Job,
    Node,
    Placement,
    Pool,
    Request,
    Running,
    Snapshot,
    Standing,
)

__all__ = [
    "Chain",
    "Decisions",
    "Filtered",
    "Job",
    "Node",
    "Placement",
    "Plugin",
    "PluginError",
    "Pool",
    "Reason",
    "Request",
    "Reservation",
    "Running",
    "Snapshot",
    "Standing",
    "run_cycle",
]
