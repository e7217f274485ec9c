"""Have the usage of earlier jobs stored, and let sacct's tries be matched to Shunter's own."""

from typing import Any

from django.db import migrations
from django.db.models import BigIntegerField, OuterRef, Q, Subquery
from django.db.models.functions import Cast, Coalesce, Substr

HANDED_OVER = "Handed to Slurm, as "


def mark(apps: Any, schema_editor: Any) -> None:
    def rows(name: str) -> Any:
        return apps.get_model("scheduler", name).objects.using(schema_editor.connection.alias)

    has_run = Q(started_at__isnull=False) | Q(try_number__gt=1)
    rows("Job").filter(has_run).update(usage_pending=True)

    links = rows("ExternalJob").filter(job=OuterRef("job"), job__try_number=OuterRef("try_number"))
    events = rows("Event").filter(
        job=OuterRef("job"), try_number=OuterRef("try_number"), text__regex=f"^{HANDED_OVER}[0-9]+$"
    )
    told = events.annotate(number=Cast(Substr("text", len(HANDED_OVER) + 1), BigIntegerField()))
    number = Coalesce(Subquery(links.values("number")), Subquery(told.values("number")[:1]))
    rows("Attempt").filter(external=True).update(number=number)
    rows("Cluster").update(configured_at=None)  # The next poll then learns if it has slurmdbd.


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0023_usage")]
    operations = [migrations.RunPython(mark, migrations.RunPython.noop)]
