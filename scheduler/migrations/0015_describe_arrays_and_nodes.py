from typing import Any

from django.db import migrations
from django.db.models import OuterRef, Subquery


def describe(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("scheduler", "Job").objects.filter(array=OuterRef("pk"))

    def first(column: str, order: str) -> Subquery:
        return Subquery(jobs.order_by(order).values(column)[:1])

    apps.get_model("scheduler", "JobArray").objects.exclude(jobs__external__mirrored=True).update(
        first_job=first("pk", "pk"),
        min_index=first("array_index", "array_index"),
        max_index=first("array_index", "-array_index"),
    )
    # Until each one's worker reports otherwise.
    apps.get_model("scheduler", "Node").objects.exclude(token_digest="").update(outdated=True)


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0014_slurm_scripts")]

    operations = [migrations.RunPython(describe, migrations.RunPython.noop)]
