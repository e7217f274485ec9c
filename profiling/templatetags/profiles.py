"""Template filters for the amounts in a profile."""

from django import template

from core import words

register = template.Library()

NONE = "–"


@register.filter
def kib(amount: float | None) -> str:
    return NONE if amount is None else words.size(amount)


@register.filter
def mib(amount: float | None) -> str:
    return NONE if amount is None else words.size(amount * 1024)


@register.filter
def percent(share: float | None) -> str:
    return NONE if share is None else f"{share:,.0%}"


@register.filter
def outcome_label(outcome: str) -> str:
    return "Timed out" if outcome == "timeout" else outcome.replace("_", " ").capitalize()
