"""Probes are the long reads of a corpus: surveys, checks and benchmarks. They use no Django.

Each runs in a child process, since a mapped file that is truncated kills its reader.
"""
