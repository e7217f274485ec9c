"""The period that a report covers, and its days in the reader's time zone."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple, Self

from django.core.exceptions import ValidationError
from django.utils import timezone

from core import zones

DEFAULT_DAYS = 30
YEARS = range(1970, 9999)
DAY = timedelta(days=1)


class Period(NamedTuple):
    """From `since` up to, but without, `until`. Both are in the zone that its days go by."""

    since: datetime
    until: datetime

    @classmethod
    def of(cls, since: str = "", until: str = "", tz: str = "") -> Self:
        """Read ISO 8601 dates or times. A date stands for its whole day, at either end.

        Without `tz`, days go by the offset that a time was given with, or else by UTC.
        """
        first, last = _parsed("since", since), _parsed("until", until)
        offsets = (each.tzinfo for each in (first, last) if isinstance(each, datetime))
        zone = zones.named(tz) if tz else next(filter(None, offsets), UTC)
        end = _moment(last or timezone.now().astimezone(zone).date(), zone, DAY)
        start = _moment(first or end.date() - DEFAULT_DAYS * DAY, zone)
        if start.timestamp() >= end.timestamp():
            raise ValidationError({"since": "The period must begin before it ends."})
        return cls(start, end)

    @property
    def last_day(self) -> date:
        return (self.until - timedelta(microseconds=1)).date()

    @property
    def ends(self) -> list[float]:
        return [self.since.timestamp(), self.until.timestamp()]

    def days(self) -> dict[float, date]:
        """Return each day up to today, by the moment at which its part of the period begins."""
        zone, first = self.since.tzinfo or UTC, self.since.date()
        count = (min(self.last_day, timezone.now().astimezone(zone).date()) - first).days
        later = (first + n * DAY for n in range(1, count + 1))
        return {self.ends[0]: first} | {_moment(day, zone).timestamp(): day for day in later}


def _parsed(name: str, text: str) -> date | None:
    if not text:
        return None
    try:
        found = (date if len(text) <= len("2030-01-31") else datetime).fromisoformat(text)
    except ValueError:
        message = "Write a date or a time, such as 2030-01-31 or 2030-01-31T08:00Z."
        raise ValidationError({name: message}) from None
    if found.year not in YEARS:
        raise ValidationError({name: f"The year must be from {YEARS[0]} to {YEARS[-1]}."})
    return found


def _moment(given: date, zone: tzinfo, after_midnight: timedelta = timedelta()) -> datetime:
    if isinstance(given, datetime):
        return given.replace(tzinfo=given.tzinfo or zone).astimezone(zone)
    return datetime.combine(given + after_midnight, time(), zone)
