"""The plugins that ship with Shunter, one to a file."""
