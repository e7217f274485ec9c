import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import scheduler.models.validators


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Node",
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
                        max_length=128,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Za-z0-9][A-Za-z0-9_.-]*\\Z",
                                "Start with a letter or digit; use only those, '.', '_' and '-'.",
                            )
                        ],
                    ),
                ),
                (
                    "cpus",
                    models.IntegerField(
                        default=1,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                        verbose_name="CPUs",
                    ),
                ),
                (
                    "memory_mb",
                    models.IntegerField(
                        default=0,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                        verbose_name="memory (MB)",
                    ),
                ),
                (
                    "gpus",
                    models.IntegerField(
                        default=0,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1024),
                        ],
                        verbose_name="GPUs",
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("up", "Up"), ("down", "Down")],
                        default="down",
                        editable=False,
                        max_length=10,
                    ),
                ),
                ("drained", models.BooleanField(default=False, editable=False)),
                (
                    "token_digest",
                    models.CharField(blank=True, db_index=True, editable=False, max_length=64),
                ),
                (
                    "is_root",
                    models.BooleanField(
                        default=False, editable=False, verbose_name="worker is root"
                    ),
                ),
                (
                    "listens",
                    models.BooleanField(
                        default=False, editable=False, verbose_name="takes wake-ups"
                    ),
                ),
                (
                    "fault",
                    models.TextField(
                        blank=True, editable=False, help_text="Why it cannot start jobs."
                    ),
                ),
                ("last_seen_at", models.DateTimeField(editable=False, null=True)),
                ("report_run", models.CharField(blank=True, editable=False, max_length=32)),
                ("previous_run", models.CharField(blank=True, editable=False, max_length=32)),
                ("report_sequence", models.BigIntegerField(default=0, editable=False)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Job",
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
                        blank=True,
                        max_length=200,
                        validators=[
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f\\x7f-\\x9f]",
                                "Use one line, without control characters.",
                                inverse_match=True,
                            )
                        ],
                    ),
                ),
                (
                    "command",
                    models.TextField(
                        blank=True, help_text="A script, run by its shebang or else bash."
                    ),
                ),
                (
                    "workdir",
                    models.CharField(
                        blank=True,
                        help_text="On the node. By default, the account's home.",
                        max_length=4095,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^/", "Give a path that starts with /."
                            )
                        ],
                        verbose_name="working folder",
                    ),
                ),
                (
                    "env",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        validators=[scheduler.models.validators.validate_environment],
                        verbose_name="environment",
                    ),
                ),
                (
                    "priority",
                    models.IntegerField(
                        default=0,
                        help_text="Higher goes first. Only 0 ages.",
                        validators=[
                            django.core.validators.MinValueValidator(-1000000000),
                            django.core.validators.MaxValueValidator(1000000000),
                        ],
                    ),
                ),
                (
                    "nodes",
                    models.IntegerField(
                        default=1,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                    ),
                ),
                (
                    "cpus",
                    models.IntegerField(
                        default=1,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                        verbose_name="CPUs per node",
                    ),
                ),
                (
                    "memory_mb",
                    models.IntegerField(
                        blank=True,
                        help_text="Per node.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                        verbose_name="memory (MB)",
                    ),
                ),
                (
                    "gpus",
                    models.IntegerField(
                        default=0,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1024),
                        ],
                        verbose_name="GPUs per node",
                    ),
                ),
                (
                    "time_limit_s",
                    models.IntegerField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="time limit (seconds)",
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("timeout", "Timed out"),
                            ("out_of_memory", "Out of memory"),
                            ("lost", "Lost"),
                        ],
                        default="queued",
                        max_length=15,
                    ),
                ),
                ("held", models.BooleanField(default=False)),
                ("cancel_requested", models.BooleanField(default=False)),
                (
                    "effective_priority",
                    models.IntegerField(default=0, help_text="As of the last cycle."),
                ),
                ("last_edit", models.BigIntegerField(default=0)),
                ("submitted_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "renewed_at",
                    models.DateTimeField(
                        help_text="A lease holder's last sign of life.", null=True
                    ),
                ),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "exit_code",
                    models.IntegerField(help_text="128 + N if signal N ended it.", null=True),
                ),
                ("signal", models.IntegerField(null=True)),
                ("detail", models.TextField(blank=True, help_text="More on how it ended.")),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("submitted", "Submitted"),
                            ("changed", "Changed"),
                            ("held", "Held"),
                            ("released", "Released"),
                            ("started", "Started"),
                            ("requeued", "Requeued"),
                            ("stopping", "Stopping"),
                            ("ended", "Ended"),
                            ("found", "Found"),
                            ("node_joined", "Node Joined"),
                            ("node_up", "Node Up"),
                            ("node_down", "Node Down"),
                            ("node_changed", "Node Changed"),
                            ("node_drained", "Node Drained"),
                            ("node_resumed", "Node Resumed"),
                        ],
                        max_length=15,
                    ),
                ),
                ("text", models.TextField(blank=True)),
                (
                    "by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="scheduler.job",
                    ),
                ),
                (
                    "node",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="scheduler.node",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "key",
                    models.UUIDField(
                        default=uuid.uuid4, help_text="Its name on the node.", unique=True
                    ),
                ),
                ("rank", models.IntegerField(default=0)),
                ("node_name", models.CharField(max_length=128)),
                ("gpus", models.JSONField(default=list, verbose_name="GPUs")),
                (
                    "delivery",
                    models.CharField(
                        choices=[
                            ("assigned", "The node has not been told"),
                            ("sent", "The node may have it"),
                            ("received", "The node has it"),
                        ],
                        default="assigned",
                        max_length=10,
                    ),
                ),
                ("stop", models.BooleanField(default=False, verbose_name="told to stop")),
                ("output_size", models.BigIntegerField(default=0)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("timeout", "Timed out"),
                            ("out_of_memory", "Out of memory"),
                            ("lost", "Lost"),
                        ],
                        max_length=15,
                    ),
                ),
                (
                    "presumed_lost",
                    models.BooleanField(default=False, help_text="Its node may yet say otherwise."),
                ),
                ("exit_code", models.IntegerField(null=True)),
                ("signal", models.IntegerField(null=True)),
                ("detail", models.TextField(blank=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempts",
                        to="scheduler.job",
                    ),
                ),
                (
                    "node",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="attempts",
                        to="scheduler.node",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="OutputChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.BigIntegerField()),
                ("end", models.BigIntegerField()),
                ("data", models.BinaryField()),
                (
                    "attempt",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="scheduler.attempt",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Pool",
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
                        max_length=64,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Za-z0-9][A-Za-z0-9_.-]*\\Z",
                                "Start with a letter or digit; use only those, '.', '_' and '-'.",
                            )
                        ],
                    ),
                ),
                ("description", models.CharField(blank=True, max_length=200)),
                (
                    "executor",
                    models.CharField(
                        choices=[
                            ("worker", "Workers: its nodes run the jobs"),
                            ("lease", "Leases: it admits an outside holder, and runs nothing"),
                        ],
                        default="worker",
                        max_length=10,
                    ),
                ),
                (
                    "policy",
                    models.CharField(
                        choices=[("strict", "Strict priority")], default="strict", max_length=10
                    ),
                ),
                (
                    "aging_step_s",
                    models.IntegerField(
                        default=86400,
                        help_text="A job at priority 0 gains a point for each whole step that it waits.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="aging step (seconds)",
                    ),
                ),
                (
                    "aging_cap",
                    models.IntegerField(
                        default=14,
                        help_text="The most points it can gain.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                    ),
                ),
                (
                    "lease_ttl_s",
                    models.IntegerField(
                        blank=True,
                        default=600,
                        help_text="A lease that is not renewed for this long is reclaimed. Empty means never.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="lease lifetime (seconds)",
                    ),
                ),
                (
                    "default_memory_mb",
                    models.IntegerField(
                        blank=True,
                        help_text="Reserved for a job that asks for none.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                        verbose_name="default memory (MB)",
                    ),
                ),
                (
                    "max_priority",
                    models.IntegerField(
                        default=0,
                        help_text="The most that a user who is not an admin may ask for.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1000000000),
                        ],
                        verbose_name="highest priority",
                    ),
                ),
                (
                    "trusted",
                    models.BooleanField(
                        default=False,
                        help_text="Let anyone's job run as the worker's own account, where that is not root. Such a job can read the worker's files, its token included.",
                    ),
                ),
                ("is_demo", models.BooleanField(default=False, editable=False)),
                ("version", models.BigIntegerField(default=0, editable=False)),
                ("edit_count", models.BigIntegerField(default=0, editable=False)),
                ("woken", models.BooleanField(default=False, editable=False)),
                ("cycled_at", models.DateTimeField(editable=False, null=True)),
                ("cycle_error", models.TextField(blank=True, editable=False)),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Who may submit, besides admins. With none chosen, everyone may. Groups are made on the admin site.",
                        to="auth.group",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.AddField(
            model_name="node",
            name="pool",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="nodes",
                to="scheduler.pool",
            ),
        ),
        migrations.CreateModel(
            name="JoinToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                (
                    "created_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="join_tokens",
                        to="scheduler.pool",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="pool",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="jobs",
                to="scheduler.pool",
            ),
        ),
        migrations.CreateModel(
            name="Reason",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("fingerprint", models.CharField(max_length=32)),
                ("scheduler", models.TextField()),
                ("code", models.TextField()),
                ("message", models.TextField()),
                ("figures", models.JSONField(default=dict)),
                ("in_line", models.BooleanField()),
                ("blocked_by", models.JSONField(default=list, help_text="The first 100 blockers.")),
                ("blocked_by_count", models.IntegerField()),
                ("queued_blockers", models.JSONField(default=list)),
                ("running_blockers", models.JSONField(default=list)),
                (
                    "behind",
                    models.JSONField(
                        default=list, help_text="The keys of the queued blockers' reasons."
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reasons",
                        to="scheduler.pool",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="reason",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="jobs",
                to="scheduler.reason",
            ),
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=255)),
                ("fingerprint", models.CharField(max_length=64)),
                ("job_ids", models.JSONField(default=list)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UnixAccount",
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
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Za-z_][\\w.@-]*\\$?\\Z", "That is no Unix account's name."
                            )
                        ],
                    ),
                ),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="unix_account",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "Unix account",
            },
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("ended_at", None)), fields=["node"], name="attempt_open"
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("ended_at", None), ("presumed_lost", True), _connector="OR"),
                fields=["node"],
                name="attempt_unsettled",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(
                fields=("job", "rank"), name="attempt_once_per_rank"
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("ended_at", None), ("node__isnull", False), ("outcome", "")),
                    models.Q(("ended_at__isnull", False), models.Q(("outcome", ""), _negated=True)),
                    _connector="OR",
                ),
                name="attempt_open_on_a_node_or_ended",
            ),
        ),
        migrations.AddConstraint(
            model_name="outputchunk",
            constraint=models.UniqueConstraint(fields=("attempt", "start"), name="chunk_once"),
        ),
        migrations.AddConstraint(
            model_name="pool",
            constraint=models.CheckConstraint(
                condition=models.Q(("aging_cap__gte", 0), ("aging_step_s__gte", 1)),
                name="pool_ages_forward",
            ),
        ),
        migrations.AddConstraint(
            model_name="node",
            constraint=models.UniqueConstraint(
                fields=("pool", "name"), name="node_name_once_per_pool"
            ),
        ),
        migrations.AddConstraint(
            model_name="node",
            constraint=models.CheckConstraint(
                condition=models.Q(("cpus__gte", 1), ("gpus__gte", 0), ("memory_mb__gte", 0)),
                name="node_has_resources",
            ),
        ),
        migrations.AddConstraint(
            model_name="reason",
            constraint=models.UniqueConstraint(fields=("pool", "key"), name="reason_once_per_pool"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["pool", "state", "-effective_priority", "id"], name="job_turn"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state", "id"], name="job_state"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["owner", "state"], name="job_owner_state"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "state__in",
                        [
                            "queued",
                            "running",
                            "succeeded",
                            "failed",
                            "cancelled",
                            "timeout",
                            "out_of_memory",
                            "lost",
                        ],
                    )
                ),
                name="job_state_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(("cpus__gte", 1), ("gpus__gte", 0), ("nodes__gte", 1)),
                name="job_asks_for_something",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("state", "queued"),
                    models.Q(("held", False), ("reason", None)),
                    _connector="OR",
                ),
                name="job_waits_only_while_queued",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("state", "running"), _negated=True),
                    ("started_at__isnull", False),
                    _connector="OR",
                ),
                name="job_running_has_started",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("finished_at", None), ("state__in", ("queued", "running"))),
                    models.Q(
                        models.Q(("state__in", ("queued", "running")), _negated=True),
                        ("finished_at__isnull", False),
                    ),
                    _connector="OR",
                ),
                name="job_finished_when_ended",
            ),
        ),
        migrations.AddConstraint(
            model_name="submission",
            constraint=models.UniqueConstraint(fields=("owner", "key"), name="key_once_per_user"),
        ),
        migrations.AddConstraint(
            model_name="unixaccount",
            constraint=models.CheckConstraint(
                condition=models.Q(("name", "root"), _negated=True),
                name="account_is_not_root",
                violation_error_message="Jobs are never mapped to root.",
            ),
        ),
    ]
