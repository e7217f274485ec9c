"""Shunter: a job scheduler and dashboard for shared compute that explains itself."""

from typing import TYPE_CHECKING

from shunter.common.version import VERSION

__all__ = ["Client", "__version__"]
__version__ = VERSION

if TYPE_CHECKING:
    from shunter.client import Client
else:

    def __getattr__(name: str) -> object:
        # Each supervisor and `shunter step` imports this package, and needs no HTTP.
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from shunter.client import Client

        return Client
