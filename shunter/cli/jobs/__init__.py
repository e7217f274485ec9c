"""The client commands. They import the apps' pure modules, but not Django."""
