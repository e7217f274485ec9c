"""The policies, which say who may pass a job that has to wait, and the chains built on them."""

from scheduler.engine.policies.chains import (
    POLICIES,
    HandoverChain,
    PolicyChain,
    PoolChain,
    admission,
)

__all__ = ["POLICIES", "HandoverChain", "PolicyChain", "PoolChain", "admission"]
