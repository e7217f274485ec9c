from django.db import migrations


class Migration(migrations.Migration):
    # Apart from 0012, since PostgreSQL cannot alter a table whose rows it has just changed.
    dependencies = [("scheduler", "0012_causes_and_events")]

    operations = [migrations.RemoveField("attempt", "stop")]
