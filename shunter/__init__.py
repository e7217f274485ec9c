"""Shunter: a job scheduler and dashboard for shared compute that explains itself."""

__version__ = "0.1.0"
