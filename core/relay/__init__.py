"""Joins two WebSockets, so that a user and a node can talk though each reaches only the server.

Each end calls with a ticket. The view takes the connection away from gunicorn, whose few threads
must stay free for heartbeats, and gives it to an event loop in the same process. The two ends may
land in different processes, so they meet on a Unix socket in the data folder.
"""
