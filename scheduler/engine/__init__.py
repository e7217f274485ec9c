"""The scheduling engine: a snapshot in, decisions out. No Django, no database, no clock.

The names below are the plugin protocol, which docs/plugins.md describes.
"""

from scheduler.engine import codes
from scheduler.engine.chain import Chain, PluginError
from scheduler.engine.codes import ReasonCode
from scheduler.engine.cycle import Decisions, run_cycle
from scheduler.engine.protocol import Aside, Filtered, Plugin, Reason, Reservation
from scheduler.engine.snapshot import (
    After,
    Awaited,
    Claim,
    Job,
    Node,
    Placement,
    Pool,
    Promise,
    Quota,
    Request,
    Running,
    Share,
    Snapshot,
    Standing,
)

__all__ = [
    "After",
    "Aside",
    "Awaited",
    "Chain",
    "Claim",
    "Decisions",
    "Filtered",
    "Job",
    "Node",
    "Placement",
    "Plugin",
    "PluginError",
    "Pool",
    "Promise",
    "Quota",
    "Reason",
    "ReasonCode",
    "Request",
    "Reservation",
    "Running",
    "Share",
    "Snapshot",
    "Standing",
    "codes",
    "run_cycle",
]
