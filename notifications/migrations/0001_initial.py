import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import notifications.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("scheduler", "0025_mail_and_uploads"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="MailChoice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "mail_types",
                    models.JSONField(blank=True, default=notifications.models.default_mail_types),
                ),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mail_choice",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "url",
                    models.CharField(
                        max_length=2000,
                        validators=[notifications.models.validate_receiver],
                        verbose_name="URL",
                    ),
                ),
                ("events", models.JSONField()),
                (
                    "format",
                    models.CharField(
                        choices=[("plain", "Plain JSON"), ("slack", "Slack or Mattermost")],
                        default="plain",
                        max_length=10,
                    ),
                ),
                (
                    "secret",
                    models.CharField(
                        default=notifications.models.new_secret, editable=False, max_length=100
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        blank=True,
                        help_text="Or every pool.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "message_id",
                    models.UUIDField(default=uuid.uuid4, help_text="The same in every try."),
                ),
                (
                    "key",
                    models.CharField(
                        help_text="Its occasion, told only once.", max_length=100, unique=True
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        help_text="An event's type, or a word of --mail-type.", max_length=20
                    ),
                ),
                ("summary", models.TextField()),
                (
                    "body",
                    models.TextField(
                        blank=True, help_text="Not that of a job's mail, which quotes output."
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "To be sent"),
                            ("sent", "Sent"),
                            ("failed", "Given up"),
                            ("in_digest", "In a digest"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("tries", models.IntegerField(default=0)),
                ("error", models.TextField(blank=True, help_text="Of the last try.")),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("next_try_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="scheduler.job",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "webhook",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="notifications.webhook",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "ordering": ["-id"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "pending")),
                        fields=["webhook", "id"],
                        name="delivery_pending",
                    )
                ],
            },
        ),
    ]
