"""The rules for a Kubernetes pool's own settings."""

from collections.abc import Set

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError

from core.words import listed
from scheduler.models import KubernetesObject, Pool


def check(pool: Pool, changed: Set[str], by: User) -> None:
    if changed & {"kubeconfig", "context"} and not by.is_superuser:
        raise PermissionDenied("A kubeconfig can run commands, so only a superuser may name one.")
    if pool.context and not pool.kubeconfig:
        raise ValidationError({"context": "A context needs a kubeconfig."})
    if not pool.namespaces:
        raise ValidationError({"namespaces": "Name at least one."})
    if changed & {"namespaces", "namespace_owners"}:
        _check_owners(pool)
    followed = KubernetesObject.objects.filter(pool=pool.pk, followed=True)
    if dropped := followed.exclude(namespace__in=pool.namespaces).first():
        message = (
            f"{dropped.namespace} still has jobs, such as job {dropped.pk}. Let them end first."
        )
        raise ValidationError({"namespaces": message})


def _check_owners(pool: Pool) -> None:
    owners = pool.namespace_owners
    if not isinstance(owners, dict) or not all(
        isinstance(name, str) and name.isprintable() for name in owners.values()
    ):
        raise ValidationError({"namespace_owners": "Map each namespace to a user's name."})
    if strays := sorted(owners.keys() - set(pool.namespaces)):
        message = f"{strays[0][:70]!a} is not one of the pool's namespaces."
        raise ValidationError({"namespace_owners": message})
    known = User.objects.filter(username__in=owners.values()).values_list("username", flat=True)
    if unknown := sorted(set(owners.values()) - set(known)):
        message = f"There is no user called {listed([name[:150] for name in unknown])}."
        raise ValidationError({"namespace_owners": message})
