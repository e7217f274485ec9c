"""Compares what the release said, as JSON, with what today's code says."""

import math

REQUIRED = "(required)"
"""The key of a list of inputs that a caller must give. It may shrink, but not grow."""


def losses(old, new, where=""):
    """Lists all that `old` says and `new` does not. `new` may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [loss for key in old for loss in _losses_under(key, old, new, f"{where} > {key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [loss for n, pair in pairs for loss in losses(*pair, f"{where}[{n}]")]
    # SQLite and PostgreSQL add up in different orders, which can change a sum's last digit.
    if isinstance(old, float) and isinstance(new, float) and math.isclose(old, new, rel_tol=1e-12):
        return []
    return [] if old == new else [f"{where} was {old!r:.300}, and is {new!r:.300}"]


def _losses_under(key, old, new, where):
    if key not in new:
        return [f"{where} is gone"]
    if key == REQUIRED:
        return [f"{where} now has {name}" for name in new[key] if name not in old[key]]
    return losses(old[key], new[key], where)


def assert_nothing_lost(old, new):
    assert old, "the release said nothing, so nothing would be compared"
    lost = losses(old, new)
    assert not lost, "\n".join(lost)
