"""The two promises of a release, checked against 0.1.0 itself, installed from git history.

Programs written against it keep working, and what it stored opens whole.
"""
