"""Reproducible batches of next-byte windows from a file. It needs only NumPy."""

from .corpus import ENWIK8_SPLITS, VOCAB_SIZE, Corpus, Split
from .loader import BACKEND, Loader
from .order import Order
from .plan import Plan

__all__ = ["BACKEND", "ENWIK8_SPLITS", "VOCAB_SIZE", "Corpus", "Loader", "Order", "Plan", "Split"]
