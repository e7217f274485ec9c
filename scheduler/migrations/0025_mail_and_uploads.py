import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import scheduler.models.validators


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0024_mark_past_usage"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="That of its folder on a node.", max_length=64, unique=True
                    ),
                ),
                ("archive", models.BinaryField()),
                ("size", models.IntegerField(help_text="Of the archive, in bytes.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.AddField(
            model_name="event",
            name="to_announce",
            field=models.BooleanField(default=False),  # Nobody is told of the past.
        ),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name="event",
                    name="to_announce",
                    field=models.BooleanField(
                        default=True, help_text="Its messages are yet to be made."
                    ),
                ),
            ]
        ),
        migrations.AddField(
            model_name="job",
            name="mail_type",
            field=models.CharField(
                blank=True,
                help_text="When to mail its owner, as END,FAIL. By default, as they have chosen.",
                max_length=200,
                validators=[scheduler.models.validators.validate_mail_type],
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="upload",
            field=models.CharField(
                blank=True, help_text="The uploaded folder that it runs in, if any.", max_length=64
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("to_announce", True)), fields=["id"], name="event_outbox"
            ),
        ),
        migrations.AddField(
            model_name="upload",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
    ]
