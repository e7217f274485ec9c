"""Which samples a node may write."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from django.conf import settings

from core.batches import batches
from profiling.series.schema import Series
from scheduler.models import Attempt, Node


@dataclass(frozen=True)
class NodeWriter:
    """A node may write the jobs that were placed on it. Their tags are the server's to set."""

    node: Node
    resends_after_outage: ClassVar[bool] = True

    @property
    def default_cluster(self) -> str:
        return str(settings.SHUNTER_CLUSTER)

    def admit(self, offered: Collection[Series]) -> dict[Series, Series | str]:
        # With the node in the query, SQLite would go through all that the node has ever run.
        attempts = Attempt.objects.values_list("job", "node", "sluid", "job__owner__username")
        tags = {
            job: {"host": self.node.name, "sluid": sluid, "user": user}
            for some in batches({series.job for series in offered})
            for job, node_id, sluid, user in attempts.filter(job__in=some)
            if node_id == self.node.pk
        }
        return {
            series: series._replace(**tags[series.job])  # type: ignore[arg-type]
            if series.cluster == settings.SHUNTER_CLUSTER and series.job in tags
            else f"job {series.job} of {series.cluster} was not placed on {self.node.name}"
            for series in offered
        }
