from django.contrib.auth.models import Group, User

from core.access import require_superuser
from core.errors import Conflict
from core.words import listed
from scheduler.models import Pool, Quota


def why_kept(group: Group) -> str:
    """Say why a group cannot be deleted: a pool that lost its last one would be open to all."""
    if pools := list(Pool.objects.filter(groups=group).values_list("name", flat=True)):
        return f"{group.name} decides who may use {listed(pools)}. Take it out of those first."
    if Quota.objects.filter(group=group).exists():
        return f"{group.name} has a quota, which would go with it. Remove that first."
    return ""


def delete(group: Group, *, by: User) -> None:
    require_superuser(by, "delete groups")
    if why := why_kept(group):
        raise Conflict(why)
    group.delete()
