"""Time zones, for the few figures that the server must cut into the reader's days."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.core.exceptions import ValidationError
from django.http import HttpRequest

COOKIE = "shunter_tz"
"""Set by page.js."""

_names = cache(available_timezones)


def named(name: str) -> ZoneInfo:
    if name not in _names():
        raise ValidationError({"tz": "This is no time zone. Write one such as Europe/Paris."})
    return ZoneInfo(name)


def name_for(request: HttpRequest) -> str:
    """Return the browser's zone, or UTC if it is not known."""
    return name if (name := request.COOKIES.get(COOKIE, "")) in _names() else "UTC"
