"""The former names of `core.sql`, until the scheduler has switched."""

from typing import TypeVar

from django.db import models
from django.db.models.base import ModelState

from core.sql import Row, insert, update
from core.sql import insert_instances as save

__all__ = ["Row", "copy", "insert", "save", "update"]
M = TypeVar("M", bound=models.Model)


def copy(instance: M) -> M:
    twin = object.__new__(type(instance))
    vars(twin).update(vars(instance), _state=ModelState())
    twin._state.fields_cache = dict(instance._state.fields_cache)
    return twin
