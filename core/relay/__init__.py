"""Joins two WebSockets, so that a user and a node can talk though each reaches only the server.

Each end calls with a ticket. The two may land in different processes, so they meet on a Unix socket
in the data folder.
"""
