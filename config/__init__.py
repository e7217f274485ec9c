"""Wires the apps together. Importing it makes Celery's app the default for their tasks."""

from config.celery import app as celery_app

__all__ = ["celery_app"]
