"""The admin site's base classes, and its pages for the core models."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from core.access import user_of
from core.errors import REFUSALS, error_message
from core.models import Pulse, SentForm, Token
from core.paging import Paginator, WholeTablePaginator
from core.services import tokens

PAGE_AND_ORDER = {"p", "o"}
"""The parameters of an admin list that leave it unfiltered."""


class ServiceAdmin(admin.ModelAdmin[Any]):
    """Shows rows, and changes them only by actions that call a service."""

    show_full_result_count = False
    deferred_fields: tuple[str, ...] = ()
    """Fields too large to load for a list."""

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer(*self.deferred_fields)

    def get_paginator(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Paginator:
        is_filtered = any(request.GET[name] for name in request.GET.keys() - PAGE_AND_ORDER)
        return (Paginator if is_filtered else WholeTablePaginator)(*args, **kwargs)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_staff

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def service_action(service: Callable[..., object], description: str) -> Any:
    """Make an admin action that calls `service(row, by=user)` for each selected row."""

    def run(page: admin.ModelAdmin[Any], request: HttpRequest, rows: QuerySet[Any]) -> None:
        done = 0
        for row in rows:
            try:
                service(row, by=user_of(request))
                done += 1
            except REFUSALS as refusal:
                page.message_user(request, error_message(refusal), messages.ERROR)
        if done:
            page.message_user(request, f"{description}: done for {done:,}.", messages.SUCCESS)

    run.__name__ = service.__name__
    return admin.action(run, description=description)


@admin.register(Token)
class TokenAdmin(ServiceAdmin):
    list_display = ["name", "ending", "user", "read_only", "created_at", "last_used_at"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]
    actions = [service_action(tokens.revoke, "Revoke")]


@admin.register(Pulse)
class PulseAdmin(ServiceAdmin):
    list_display = ["name", "since", "last"]


@admin.register(SentForm)
class SentFormAdmin(ServiceAdmin):
    list_display = ["at", "result"]
