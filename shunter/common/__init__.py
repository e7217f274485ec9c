"""What the server, the node and the commands share. It imports nothing else of Shunter."""
