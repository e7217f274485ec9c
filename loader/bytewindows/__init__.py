"""Reproducible batches of next-token windows from files. It needs only NumPy."""

from .corpus import ENWIK8_SPLITS, VOCAB_SIZE, Corpus, Split
from .jobs import job_split
from .loader import BACKEND, Loader
from .order import Order
from .plan import Plan
from .windows import Windows

__version__ = "0.2.0"
__all__ = [
    "BACKEND",
    "ENWIK8_SPLITS",
    "VOCAB_SIZE",
    "Corpus",
    "Loader",
    "Order",
    "Plan",
    "Split",
    "Windows",
    "job_split",
]
