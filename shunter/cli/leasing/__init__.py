"""What `shunter lease` is made of: the claim on the server, and the processes under it."""
