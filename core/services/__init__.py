"""Every write to the core models."""
