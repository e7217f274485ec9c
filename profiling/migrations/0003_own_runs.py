from typing import Any

from django.conf import settings
from django.db import migrations
from django.db.models import OuterRef, Subquery


def own_runs(apps: Any, _: object) -> None:
    """In Shunter's own cluster, a run's user has always been its owner's name."""
    owners = apps.get_model("auth", "User").objects.filter(username=OuterRef("user"))
    runs = apps.get_model("profiling", "ProfileRun").objects
    runs.filter(cluster=settings.SHUNTER_CLUSTER).update(owner=Subquery(owners.values("pk")))


class Migration(migrations.Migration):
    dependencies = [("profiling", "0002_privacy")]
    operations = [migrations.RunPython(own_runs, migrations.RunPython.noop)]
