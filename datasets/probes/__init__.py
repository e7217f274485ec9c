"""What reads a corpus at length: surveys, checks and benchmarks. No Django.

Each runs in a child process, since a mapped file that is truncated kills its reader.
"""
