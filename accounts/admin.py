from typing import Any

from django.contrib import admin, messages
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html

from accounts.models import Identity
from accounts.services import groups, identities, users
from core.access import user_of
from core.admin import ServiceAdmin, service_action
from core.words import counted
from scheduler.models import Job

admin.site.unregister([Group, User])


@admin.register(User)
class OwnerAdmin(UserAdmin):  # type: ignore[type-arg]
    actions = ["deactivate"]

    @admin.action(description="Deactivate, and keep their jobs on record", permissions=["change"])
    def deactivate(self, request: HttpRequest, chosen: QuerySet[User]) -> None:
        others = list(chosen.exclude(pk=user_of(request).pk))
        for user in others:
            user.is_active = False
            self.save_model(request, user, None, change=True)
        done = counted(len(others), "user")
        self.message_user(request, f"Deactivated {done}, and never yourself.")

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.save()
        if not obj.is_active:
            users.revoke_tokens(obj)
        if not obj.is_active and Job.objects.active().filter(owner=obj).exists():
            ask = '{} has active jobs. <a href="{}">Choose what becomes of them.</a>'
            text = format_html(ask, obj.username, reverse("user-deactivate", args=[obj.pk]))
            self.message_user(request, text, messages.WARNING)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        user = self.get_object(request, object_id)
        if user and self.has_delete_permission(request, user) and (why := _why_kept(user)):
            self.message_user(request, why, messages.WARNING)
            return redirect("admin:auth_user_change", user.pk)
        return super().delete_view(request, object_id, extra_context)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        if kept := list(filter(None, map(_why_kept, objs))):
            return [], {}, set(), kept
        # Their tokens and shares go with them, though nobody may delete those one by one.
        doomed, counts, _, protected = super().get_deleted_objects(objs, request)
        return doomed, counts, set(), protected


def _why_kept(user: User) -> str:
    if not (count := user.jobs.count()):
        return ""
    return (
        f"{user.username} has {counted(count, 'job')} on record, and so cannot be deleted. To end "
        "their access, deactivate them: untick “Active” on their page."
    )


@admin.register(Group)
class GuardedGroupAdmin(GroupAdmin):
    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        doomed, counts, lacking, protected = super().get_deleted_objects(objs, request)
        return doomed, counts, lacking, [*protected, *filter(None, map(groups.why_kept, objs))]


@admin.register(Identity)
class IdentityAdmin(ServiceAdmin):
    list_display = ["user", "issuer", "subject", "account"]
    list_select_related = ["user"]
    search_fields = ["user__username", "subject"]
    actions = [service_action(identities.unlink, "Unlink from its user")]
