"""Each dataset's single file becomes its only shard."""

from pathlib import Path
from typing import Any

from django.db import migrations


def list_shards(apps: Any, schema_editor: Any) -> None:
    rows = apps.get_model("datasets", "Dataset").objects.using(schema_editor.connection.alias)
    for each in rows.all():
        sha256 = (each.contents or {}).get("sha256", "")
        shard = [Path(each.path).name, each.path, 0, *each.stamp, sha256]
        rows.filter(pk=each.pk).update(shards=[shard])


class Migration(migrations.Migration):
    dependencies = [("datasets", "0003_tokens")]
    operations = [migrations.RunPython(list_shards, migrations.RunPython.noop)]
