"""Kubernetes' objects, read and written as plain JSON. No Django, and no network."""
