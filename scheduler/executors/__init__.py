"""The kinds of pool. Each is an `Executor`, found here by the name in `Pool.executor`.

Shared code asks an executor what it can do, never which one it is.
"""

import pkgutil
from importlib import import_module

from scheduler.executors.protocol import Executor

DEFAULT = "worker"

_registry: dict[str, Executor] = {}


def register(executor: Executor) -> None:
    if executor.name in _registry:
        raise ValueError(f"There is already an executor called {executor.name}.")
    _registry[executor.name] = executor


def load_builtin() -> None:
    """Import the module `executor` of each package here, which registers its own."""
    for module in pkgutil.iter_modules(__path__):
        if module.ispkg:
            import_module(f"{__name__}.{module.name}.executor")


def get(name: str) -> Executor:
    try:
        return _registry[name]
    except KeyError:
        raise LookupError(f"No executor called {name} is registered.") from None


def registered() -> list[Executor]:
    """Return every executor, the default first."""
    return sorted(_registry.values(), key=lambda each: (each.name != DEFAULT, each.nodes_from))


def names() -> list[str]:
    return [each.name for each in registered()]


def choices() -> list[tuple[str, str]]:
    return [(each.name, f"{each.label}: {each.summary}") for each in registered()]


def systems() -> set[str]:
    """Return the names of the outside systems that executors hand jobs to."""
    return {each.system for each in _registry.values() if each.system}
