"""Reading and writing topology.conf, topology.yaml and what scontrol prints."""
