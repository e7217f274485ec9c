import django.db.models.deletion
from django.db import migrations, models
from django.db.models import Q


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0009_wakeups")]

    operations = [
        migrations.RenameModel("Outlook", "JobForecast"),
        migrations.RenameModel("SlurmJob", "ExternalJob"),
        migrations.AlterModelOptions("externaljob", {}),
        migrations.AlterField(
            "externaljob",
            "job",
            models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                primary_key=True,
                related_name="external",
                serialize=False,
                to="scheduler.job",
            ),
        ),
        migrations.RemoveConstraint("attempt", "attempt_open_on_a_node_or_ended"),
        migrations.RenameField("attempt", "in_slurm", "external"),
        migrations.AddConstraint(
            "attempt",
            models.CheckConstraint(
                name="attempt_open_on_a_node_or_ended",
                condition=(
                    Q(ended_at=None, outcome="") & (Q(node__isnull=False) | Q(external=True))
                )
                | (Q(ended_at__isnull=False) & ~Q(outcome="")),
            ),
        ),
    ]
