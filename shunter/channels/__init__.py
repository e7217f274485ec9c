"""Channels between a user's machine and a running job, for terminals and ports.

Each side opens a WebSocket to the server, which joins the two, so neither needs to reach the other.
A terminal is a step's runner at the far end of a channel.
"""
