"""Tags that every template has."""

import re
from datetime import datetime
from typing import Any

from django import template
from django.contrib.auth.models import User
from django.core.paginator import Page
from django.utils.html import format_html
from django.utils.safestring import SafeString

from core import access, parts, words
from core.services import pulses

register = template.Library()


@register.simple_tag
def live(name: str) -> SafeString:
    """Render the attributes of an element whose content live.js refreshes."""
    return format_html('id="{}" data-live hx-swap-oob="innerHTML"', name)


@register.simple_tag(takes_context=True)
def current(context: Any, paths: str) -> SafeString:
    """Mark a link of the main menu as current, if the path begins with the pattern."""
    return SafeString(' aria-current="true"' if re.match(paths, context["request"].path) else "")


@register.simple_tag
def badge(state: str, label: str) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', state, label)


@register.filter
def moment(when: datetime) -> SafeString:
    """Render a time in UTC. page.js converts it to the reader's time zone."""
    shown = when.strftime("%Y-%m-%d %H:%M:%S UTC")
    return format_html('<time datetime="{}">{}</time>', when.isoformat(), shown)


@register.filter
def duration(seconds: float) -> str:
    return words.duration(seconds)


@register.filter
def rounded(number: float | None) -> str:
    return "–" if number is None else words.rounded(number)


@register.filter
def is_admin(user: User) -> bool:
    return access.is_admin(user)


@register.filter
def milliseconds(seconds: float) -> str:
    return f"{max(seconds * 1000, 1):,.0f} ms"


@register.simple_tag
def scheduler_is_running() -> bool:
    return pulses.scheduler_is_running()


@register.simple_tag
def stopped_parts() -> str:
    return words.listed([part.role for part in parts.stopped()], max_items=len(parts.DESCRIPTIONS))


@register.filter
def has_worker(queue: str) -> bool:
    return bool(parts.status_by_role()[queue].hosts)


@register.inclusion_tag("core/_chart.html")
def chart(name: str, figure: dict[str, Any] | None, description: str, empty: str) -> dict[str, Any]:
    return {"name": name, "figure": figure, "description": description, "empty": empty}


@register.inclusion_tag("core/_pager.html", takes_context=True)
def pager(context: Any, page: Page[Any], parameter: str, anchor: str) -> dict[str, Any]:
    def url(number: int) -> str:
        query = context["request"].GET.copy()
        query[parameter] = number
        return f"?{query.urlencode()}#{anchor}"

    return {
        "page": page,
        "previous": page.has_previous() and url(page.number - 1),
        "next": page.has_next() and url(page.number + 1),
    }


@register.inclusion_tag("core/_sort_header.html", takes_context=True)
def sort_header(context: Any, label: str, key: str, css: str = "") -> dict[str, Any]:
    query = context["request"].GET.copy()
    direction = {key: "ascending", f"-{key}": "descending"}.get(query.get("sort"))
    query["sort"] = f"-{key}" if direction == "ascending" else key
    query.pop("page", None)
    return {"label": label, "css": css, "direction": direction, "query": query.urlencode()}
