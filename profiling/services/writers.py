"""Decides who may write which samples, and manages write tokens."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import ClassVar, Protocol

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.utils import timezone

from core.access import require_admin
from core.secrets import digest, new_secret
from core.services import tokens
from profiling.models import WriteToken, validate_cluster
from profiling.series.schema import Series


class SampleWriter(Protocol):
    """An authenticated source of samples."""

    @property
    def resends_after_outage(self) -> bool:
        """Whether it sends its samples again after an outage. Slurm does not."""

    @property
    def default_cluster(self) -> str:
        """The cluster of samples for which neither a tag nor the request names one."""

    def admit(self, offered: Collection[Series]) -> dict[Series, Series | str]:
        """Map each series to the one to store it as, or to the reason for refusing it."""


@dataclass(frozen=True)
class ClusterWriter:
    """A Slurm cluster's profile plugin, or an admin."""

    token: WriteToken | None = None
    """Limits it to some clusters. Without one, it may write any but Shunter's own."""
    resends_after_outage: ClassVar[bool] = False
    default_cluster: ClassVar[str] = ""

    def admit(self, offered: Collection[Series]) -> dict[Series, Series | str]:
        return {series: self._refusal(series.cluster) or series for series in offered}

    def _refusal(self, cluster: str) -> str:
        if cluster == settings.SHUNTER_CLUSTER:
            return _reserved()
        if self.token and cluster.lower() not in map(str.lower, allowed := self.token.clusters):
            return f"this token may write {', '.join(allowed)}, and not the cluster {cluster}"
        return ""


def with_secret(secret: str) -> SampleWriter | None:
    """Return the writer that a write token or an admin's API token stands for."""
    if issued := WriteToken.objects.filter(digest=digest(secret)).first():
        tokens.record_use(issued)
        return ClusterWriter(issued)
    if token := tokens.use(secret):
        require_admin(token.user, "write samples")
        return ClusterWriter()
    return None


def note_refusal(writer: ClusterWriter, cause: str) -> None:
    """Keep the latest refusal on the token, as Slurm's plugin drops samples almost silently."""
    if writer.token:
        noted = {"refusal": cause.partition("\n")[0][:500], "refused_at": timezone.now()}
        WriteToken.objects.filter(pk=writer.token.pk).update(**noted)


def check_cluster(name: str) -> None:
    validate_cluster(name)
    if name == settings.SHUNTER_CLUSTER:
        raise ValidationError(f"Choose another name: {_reserved()}.")


def issue(clusters: Iterable[str], *, by: User) -> tuple[WriteToken, str]:
    require_admin(by, "connect a cluster")
    names = list(dict.fromkeys(clusters))
    try:
        for name in names or [""]:
            check_cluster(name)
    except ValidationError as error:
        raise ValidationError({"clusters": error.messages}) from None
    secret = new_secret("write")
    token = WriteToken(clusters=names, digest=digest(secret), ending=secret[-4:], created_by=by)
    token.save()
    return token, secret


def revoke(token: WriteToken, *, by: User) -> None:
    require_admin(by, "revoke a cluster's token")
    token.delete()


def _reserved() -> str:
    return f"{settings.SHUNTER_CLUSTER} is Shunter's own cluster, which only its nodes may write"
