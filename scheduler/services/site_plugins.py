"""The site's own plugins, named in SHUNTER_PLUGINS."""

from typing import Any

from django.conf import settings
from django.core import checks
from django.utils.module_loading import import_string

from scheduler.engine import Plugin
from scheduler.engine.protocol import Filters, Prefilters, Refreshes, Reserves


class BadPlugin(Exception):
    pass


def site_plugins() -> list[Plugin]:
    return [_make(path) for path in settings.SHUNTER_PLUGINS]


def _make(path: str) -> Plugin:
    try:
        plugin = import_string(path)()
    except Exception as error:
        raise BadPlugin(f"SHUNTER_PLUGINS: cannot load {path}: {error}") from error
    if not isinstance(plugin, Refreshes | Prefilters | Filters | Reserves):
        raise BadPlugin(
            f"SHUNTER_PLUGINS: {path} needs a name, and one of the methods refresh, prefilter, "
            "filter and reserve."
        )
    return plugin


def check(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        site_plugins()
    except BadPlugin as error:
        return [checks.Error(str(error), id="scheduler.E001")]
    return []
