from django.apps.registry import Apps
from django.db import migrations
from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce


def copy_times(apps: Apps, schema_editor: object) -> None:
    jobs, attempts = (apps.get_model("scheduler", name).objects for name in ("Job", "Attempt"))
    jobs.update(queued_since=F("submitted_at"))
    its_start = Subquery(jobs.filter(pk=OuterRef("job")).values("started_at"))
    attempts.update(started_at=Coalesce(its_start, F("started_at")))


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0004_policies")]

    operations = [migrations.RunPython(copy_times, migrations.RunPython.noop)]
