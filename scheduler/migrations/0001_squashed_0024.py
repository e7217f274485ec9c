"""The same schema as the migrations that it replaces, and quicker to make in a new database."""

import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import scheduler.executors
import scheduler.models.jobs
import scheduler.models.scripts
import scheduler.models.validators
from core import trigrams


class Migration(migrations.Migration):
    initial = True

    replaces = [
        ("scheduler", "0001_initial"),
        ("scheduler", "0002_profiles"),
        ("scheduler", "0003_job_dataset"),
        ("scheduler", "0004_policies"),
        ("scheduler", "0005_date_tries"),
        ("scheduler", "0006_partial_indexes"),
        ("scheduler", "0007_slurm"),
        ("scheduler", "0008_operations"),
        ("scheduler", "0009_wakeups"),
        ("scheduler", "0010_plain_names"),
        ("scheduler", "0011_life_cycle"),
        ("scheduler", "0012_causes_and_events"),
        ("scheduler", "0013_remove_attempt_stop"),
        ("scheduler", "0014_slurm_scripts"),
        ("scheduler", "0015_describe_arrays_and_nodes"),
        ("scheduler", "0016_job_rerun"),
        ("scheduler", "0017_slurm_polling_and_suspension"),
        ("scheduler", "0018_due_times"),
        ("scheduler", "0019_large_scripts"),
        ("scheduler", "0020_control"),
        ("scheduler", "0021_kubernetes"),
        ("scheduler", "0022_likely_starts"),
        ("scheduler", "0023_usage"),
        ("scheduler", "0024_mark_past_usage"),
    ]

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("topology", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="JobArray",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("size", models.IntegerField()),
                (
                    "cap",
                    models.IntegerField(
                        blank=True,
                        help_text="How many may run at once.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                    ),
                ),
                (
                    "first_job",
                    models.BigIntegerField(
                        db_index=True,
                        help_text="Its id names the array in Slurm's commands.",
                        null=True,
                    ),
                ),
                ("min_index", models.IntegerField(null=True)),
                ("max_index", models.IntegerField(null=True)),
                ("index_step", models.IntegerField(default=1)),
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
                        choices=scheduler.executors.choices, default="worker", max_length=10
                    ),
                ),
                (
                    "policy",
                    models.CharField(
                        choices=[
                            ("strict", "Strict priority"),
                            ("backfill", "Backfill"),
                            ("fcfs", "First come, first served"),
                            ("short_first", "Short jobs first"),
                        ],
                        default="strict",
                        max_length=20,
                    ),
                ),
                (
                    "guard_s",
                    models.IntegerField(
                        default=172800,
                        help_text="With short jobs first, a job that has waited this long is passed no more.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="guard (seconds)",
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
                    "default_time_limit_s",
                    models.IntegerField(
                        blank=True,
                        help_text="For a job that names none. Forecasts and backfill rest on limits.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="default time limit (seconds)",
                    ),
                ),
                (
                    "max_time_limit_s",
                    models.IntegerField(
                        blank=True,
                        help_text="It is also the default, if there is no other.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="longest time limit (seconds)",
                    ),
                ),
                (
                    "fair_share",
                    models.BooleanField(
                        default=False,
                        help_text="Among equal priorities, users with less recent use go first.",
                    ),
                ),
                (
                    "fair_share_half_life_s",
                    models.IntegerField(
                        default=604800,
                        help_text="Under fair share, use that is this old counts half.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="half-life of use (seconds)",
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
                (
                    "private",
                    models.BooleanField(
                        default=False,
                        help_text="Users see others' jobs without their names and owners.",
                    ),
                ),
                (
                    "partition",
                    models.CharField(
                        blank=True,
                        help_text="Slurm's. By default, the pool's name.",
                        max_length=128,
                    ),
                ),
                (
                    "read_only",
                    models.BooleanField(
                        default=False, help_text="It shows Slurm's queue, and hands Slurm no job."
                    ),
                ),
                (
                    "max_pending",
                    models.IntegerField(
                        default=50,
                        help_text="Of Shunter's own. The rest wait here, where priority and aging order them.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                        verbose_name="most jobs waiting in Slurm",
                    ),
                ),
                (
                    "preemption",
                    models.BooleanField(
                        default=False,
                        help_text="A job that does not fit may stop preemptible jobs of lower priority.",
                    ),
                ),
                (
                    "preempt_min_runtime_s",
                    models.IntegerField(
                        default=600,
                        help_text="From a preemptible job's start.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="safe from preemption for (seconds)",
                    ),
                ),
                (
                    "preempt_grace_s",
                    models.IntegerField(
                        default=120,
                        help_text="From the signal to the kill, for a job that is preempted or makes way for maintenance.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                        verbose_name="time to save (seconds)",
                    ),
                ),
                (
                    "preemptible_beyond_quota",
                    models.BooleanField(
                        default=False,
                        help_text="With preemption on. Those beyond a quota are the first to be stopped.",
                        verbose_name="preemptible jobs may exceed quotas",
                    ),
                ),
                (
                    "max_grace_s",
                    models.IntegerField(
                        default=600,
                        help_text="The most that a job may ask for between SIGTERM and SIGKILL.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                        verbose_name="longest grace (seconds)",
                    ),
                ),
                (
                    "confinement",
                    models.BooleanField(
                        default=True,
                        help_text="Keep each job to the CPUs that it asked for, and give out no GPU that another process is using.",
                    ),
                ),
                (
                    "quarantine",
                    models.BooleanField(
                        default=False,
                        help_text="Drain a node on which jobs keep failing while the same kinds succeed elsewhere.",
                    ),
                ),
                (
                    "quarantine_after",
                    models.IntegerField(
                        default=3,
                        help_text="In a row.",
                        validators=[
                            django.core.validators.MinValueValidator(2),
                            django.core.validators.MaxValueValidator(20),
                        ],
                        verbose_name="quarantine after (failures)",
                    ),
                ),
                (
                    "quarantine_max_percent",
                    models.IntegerField(
                        default=50,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(99),
                        ],
                        verbose_name="most nodes in quarantine (%)",
                    ),
                ),
                (
                    "reset_s",
                    models.IntegerField(
                        blank=True,
                        help_text="After a lease, its rigs wait this long, or until they are reported as ready.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="reset between holders (seconds)",
                    ),
                ),
                (
                    "kubeconfig",
                    models.CharField(
                        blank=True,
                        help_text="Its path where Shunter runs. Inside the cluster, leave it empty.",
                        max_length=4095,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^/", "Give a path that starts with /."
                            ),
                            django.core.validators.RegexValidator(
                                "[\\x00-\\x1f\\x7f-\\x9f]",
                                "Use one line, without control characters.",
                                inverse_match=True,
                            ),
                        ],
                    ),
                ),
                (
                    "context",
                    models.CharField(
                        blank=True,
                        help_text="By default, the kubeconfig's current one.",
                        max_length=253,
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
                    "namespaces",
                    models.JSONField(
                        blank=True,
                        default=list,
                        validators=[scheduler.models.validators.validate_namespaces],
                    ),
                ),
                (
                    "namespace_owners",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="The user who owns each namespace's objects.",
                    ),
                ),
                (
                    "node_selector",
                    models.CharField(
                        blank=True,
                        help_text="As for kubectl's --selector. Empty takes every node.",
                        max_length=1000,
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
                    "start_timeout_s",
                    models.IntegerField(
                        default=300,
                        help_text="A Job whose pod is stuck for this long is queued again.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                        verbose_name="time for pods to start (seconds)",
                    ),
                ),
                (
                    "paused",
                    models.TextField(blank=True, editable=False, help_text="Why no job may start."),
                ),
                ("is_demo", models.BooleanField(default=False, editable=False)),
                ("version", models.BigIntegerField(default=0, editable=False)),
                ("cycled_at", models.DateTimeField(editable=False, null=True)),
                (
                    "due_at",
                    models.DateTimeField(
                        editable=False,
                        help_text="When it needs a cycle even if nothing changes.",
                        null=True,
                    ),
                ),
                (
                    "cycle_s",
                    models.FloatField(
                        default=0, editable=False, help_text="How long the last one took."
                    ),
                ),
                ("cycle_count", models.BigIntegerField(default=0, editable=False)),
                ("cycle_total_s", models.FloatField(default=0, editable=False)),
                ("discarded_cycles", models.BigIntegerField(default=0, editable=False)),
                ("cycle_error", models.TextField(blank=True, editable=False)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Script",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("command", models.TextField(blank=True)),
                ("env", models.JSONField(blank=True, default=dict, verbose_name="environment")),
            ],
        ),
        migrations.CreateModel(
            name="Cluster",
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
                        blank=True, help_text="Empty until Slurm has said it.", max_length=64
                    ),
                ),
                (
                    "conf",
                    models.CharField(
                        blank=True,
                        help_text="Its path on the machine that runs Slurm's commands. Empty for the default one.",
                        max_length=1024,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^/", "Give a path that starts with /."
                            )
                        ],
                        verbose_name="slurm.conf",
                    ),
                ),
                ("version", models.CharField(blank=True, max_length=32)),
                ("hides_jobs", models.BooleanField(default=False, help_text="By its PrivateData.")),
                ("profile_database", models.CharField(blank=True, max_length=64)),
                (
                    "min_job_age_s",
                    models.IntegerField(
                        help_text="How long it lists a job that has ended. 0 is for ever.",
                        null=True,
                        verbose_name="MinJobAge",
                    ),
                ),
                (
                    "configured_at",
                    models.DateTimeField(help_text="When the above were last read.", null=True),
                ),
                (
                    "owners",
                    models.JSONField(
                        default=dict, help_text="The account mapping as last applied."
                    ),
                ),
                (
                    "seen_at",
                    models.DateTimeField(help_text="When Slurm last listed its queue.", null=True),
                ),
                ("error", models.TextField(blank=True, help_text="Why the last poll failed.")),
                (
                    "failures",
                    models.IntegerField(
                        default=0, help_text="The polls that have failed in a row."
                    ),
                ),
                (
                    "answer_s",
                    models.FloatField(
                        default=0, help_text="How long Slurm last took to list it all."
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="When the next poll is due."
                    ),
                ),
                (
                    "claim",
                    models.BigIntegerField(
                        default=0, help_text="Counts the times that it was locked."
                    ),
                ),
                ("claimed_until", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "has_accounting",
                    models.BooleanField(default=False, help_text="It has slurmdbd, for sacct."),
                ),
                (
                    "accounts_gpus",
                    models.BooleanField(default=False, help_text="By its AccountingStorageTRES."),
                ),
                (
                    "history_until",
                    models.DateTimeField(help_text="How far sacct has been read.", null=True),
                ),
                (
                    "history_step_s",
                    models.IntegerField(default=86400, help_text="How far one read goes."),
                ),
                ("history_read_at", models.DateTimeField(null=True)),
                (
                    "history_error",
                    models.TextField(blank=True, help_text="Why the last read of sacct failed."),
                ),
                ("history_failing_since", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("name", ""), _negated=True),
                        fields=("name",),
                        name="cluster_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Discovery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("progress", models.FloatField(default=0, help_text="From 0 to 1.")),
                ("result", models.JSONField(null=True)),
                ("error", models.TextField(blank=True)),
                ("tries", models.IntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "heard_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="Its last sign of life."
                    ),
                ),
                (
                    "conf",
                    models.CharField(
                        blank=True,
                        help_text="Its path on the machine that runs Slurm's commands. Empty for the default one.",
                        max_length=1024,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^/", "Give a path that starts with /."
                            )
                        ],
                        verbose_name="slurm.conf",
                    ),
                ),
                (
                    "read_only",
                    models.BooleanField(
                        default=True,
                        help_text="Only show Slurm's queue. Each pool's settings can change this.",
                    ),
                ),
                (
                    "by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "discoveries",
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
                    scheduler.models.scripts.CommandField(
                        blank=True, help_text="A script, run by its shebang or else bash."
                    ),
                ),
                (
                    "image",
                    models.CharField(
                        blank=True,
                        help_text="In a Kubernetes pool, the container's image.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Za-z0-9][A-Za-z0-9._:/@\\[\\]-]*\\Z",
                                "Name an image, as python:3.13 or host/team/name:tag.",
                            )
                        ],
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
                    scheduler.models.scripts.EnvField(
                        blank=True,
                        default=dict,
                        validators=[scheduler.models.validators.validate_environment],
                        verbose_name="environment",
                    ),
                ),
                (
                    "launch",
                    models.CharField(
                        choices=[
                            ("each_node", "On each node"),
                            ("once", "Once, on the first node"),
                        ],
                        default="each_node",
                        max_length=10,
                    ),
                ),
                (
                    "umask",
                    models.IntegerField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(511),
                        ],
                    ),
                ),
                (
                    "rlimits",
                    models.JSONField(
                        blank=True,
                        null=True,
                        validators=[scheduler.models.validators.validate_rlimits],
                        verbose_name="resource limits",
                    ),
                ),
                (
                    "sbatch",
                    models.JSONField(
                        blank=True,
                        help_text="With these, even none, the script is read and run as Slurm's sbatch would.",
                        null=True,
                        validators=[scheduler.models.validators.validate_sbatch],
                        verbose_name="sbatch options",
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
                        help_text="Per node. It is killed above this.",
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
                    "labels",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="Its nodes have them all.",
                        validators=[scheduler.models.validators.validate_labels],
                    ),
                ),
                (
                    "nodelist",
                    models.TextField(
                        blank=True,
                        help_text="Nodes, as n[1-4].",
                        validators=[scheduler.models.validators.validate_hostlist],
                        verbose_name="only on",
                    ),
                ),
                (
                    "exclude",
                    models.TextField(
                        blank=True,
                        help_text="Nodes, as n[1-4].",
                        validators=[scheduler.models.validators.validate_hostlist],
                        verbose_name="never on",
                    ),
                ),
                (
                    "node_rules",
                    models.JSONField(
                        editable=False,
                        help_text="Its pods' selectors, affinity and tolerations.",
                        null=True,
                    ),
                ),
                (
                    "exclusive",
                    models.BooleanField(default=False, help_text="It has its nodes to itself."),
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
                    "warning_signal",
                    models.IntegerField(
                        blank=True,
                        help_text="Sent ahead of its time limit.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(64),
                        ],
                    ),
                ),
                (
                    "warning_before_s",
                    models.IntegerField(
                        blank=True,
                        help_text="By default, 60.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(315360000),
                        ],
                        verbose_name="warning (seconds before the limit)",
                    ),
                ),
                (
                    "grace_s",
                    models.IntegerField(
                        blank=True,
                        help_text="From SIGTERM to SIGKILL, at its limit or when it is cancelled.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                        verbose_name="grace (seconds)",
                    ),
                ),
                (
                    "preemptible",
                    models.BooleanField(
                        default=False,
                        help_text="A job of higher priority may send it back to the queue.",
                    ),
                ),
                (
                    "checkpoint_signal",
                    models.IntegerField(
                        blank=True,
                        help_text="Sent in place of SIGTERM when it must go back to the queue.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(64),
                        ],
                    ),
                ),
                (
                    "link",
                    models.CharField(
                        blank=True,
                        help_text="To its pipeline's run.",
                        max_length=2000,
                        validators=[scheduler.models.validators.validate_link],
                    ),
                ),
                (
                    "metadata",
                    models.JSONField(
                        blank=True,
                        help_text="A few keys, each with text.",
                        null=True,
                        validators=[scheduler.models.validators.validate_pairs],
                    ),
                ),
                (
                    "dataset",
                    models.CharField(
                        blank=True,
                        help_text="It waits until this has passed a check.",
                        max_length=64,
                    ),
                ),
                (
                    "profile_interval_s",
                    models.IntegerField(
                        blank=True,
                        default=1,
                        help_text="Without one, it is not profiled.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(3600),
                        ],
                        verbose_name="sample every (seconds)",
                    ),
                ),
                ("not_before", models.DateTimeField(blank=True, null=True)),
                (
                    "after",
                    models.JSONField(
                        blank=True, default=list, help_text="The ids of jobs to wait for."
                    ),
                ),
                (
                    "after_outcome",
                    models.CharField(
                        choices=[
                            ("success", "Succeed"),
                            ("failure", "Fail"),
                            ("any", "End in any way"),
                        ],
                        default="success",
                        max_length=10,
                        verbose_name="they must",
                    ),
                ),
                (
                    "conditions",
                    models.JSONField(
                        blank=True,
                        help_text="What each of those must do, where that differs.",
                        null=True,
                    ),
                ),
                (
                    "rerun",
                    models.BigIntegerField(
                        blank=True,
                        editable=False,
                        help_text="The job that it was resubmitted as.",
                        null=True,
                    ),
                ),
                (
                    "retries",
                    models.IntegerField(
                        default=0,
                        help_text="More tries, after it fails or is lost.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                    ),
                ),
                (
                    "retry_on",
                    models.JSONField(blank=True, default=scheduler.models.jobs.usual_retry_on),
                ),
                ("array_index", models.IntegerField(null=True)),
                ("try_number", models.IntegerField(default=1, verbose_name="try")),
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
                (
                    "final",
                    models.BooleanField(
                        default=False, help_text="It has ended, and that cannot change."
                    ),
                ),
                (
                    "cause",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("exited", "Its script exited"),
                            ("start_failed", "It could not start"),
                            ("returned", "Its holder gave it back"),
                            ("cancelled", "Someone cancelled it"),
                            ("resubmitted", "Its owner resubmitted it"),
                            ("time_limit", "It reached its time limit"),
                            ("out_of_memory", "It ran out of memory"),
                            ("not_renewed", "Its holder did not renew it"),
                            ("node_silent", "Its node fell silent"),
                            ("process_lost", "Its node lost track of it"),
                            ("peer_failed", "Its part on another node failed"),
                            ("script_ended", "Its script ended on the first node"),
                            ("requeued", "Someone requeued it"),
                            ("preempted", "It was preempted"),
                            ("maintenance", "It made way for maintenance"),
                            ("node_unhealthy", "Its node failed a health check"),
                            ("stuck", "Its pods could not start"),
                            ("superseded", "A later try took its place"),
                            ("external", "It was stopped from outside Shunter"),
                            ("unlisted", "The system that had it does not list it"),
                        ],
                        help_text="Why it stopped.",
                        max_length=15,
                    ),
                ),
                (
                    "usage_pending",
                    models.BooleanField(
                        default=False,
                        editable=False,
                        help_text="It has run, and its usage is yet to be stored.",
                    ),
                ),
                ("held", models.BooleanField(default=False)),
                ("cancel_requested", models.BooleanField(default=False)),
                (
                    "promise",
                    models.JSONField(
                        editable=False,
                        help_text="Where it starts once those in its way have stopped.",
                        null=True,
                    ),
                ),
                (
                    "expected_s",
                    models.IntegerField(
                        editable=False,
                        help_text="Its expected run time, where short jobs go first.",
                        null=True,
                    ),
                ),
                (
                    "effective_priority",
                    models.IntegerField(default=0, help_text="As of the last cycle."),
                ),
                ("submitted_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "queued_since",
                    models.DateTimeField(
                        default=django.utils.timezone.now,
                        help_text="It ages from here: its submission, or its last enlargement.",
                    ),
                ),
                (
                    "edited_at",
                    models.DateTimeField(
                        help_text="Older forecasts no longer hold for it.", null=True
                    ),
                ),
                (
                    "renewed_at",
                    models.DateTimeField(help_text="Its holder's last sign of life.", null=True),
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
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "array",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to="scheduler.jobarray",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="KubernetesLink",
            fields=[
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="link",
                        serialize=False,
                        to="scheduler.pool",
                    ),
                ),
                ("holder", models.CharField(blank=True, max_length=32)),
                ("held_until", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "seen_at",
                    models.DateTimeField(
                        help_text="When Shunter's copy was last current.", null=True
                    ),
                ),
                (
                    "error",
                    models.TextField(blank=True, help_text="Why the cluster cannot be read."),
                ),
                ("version", models.CharField(blank=True, max_length=64)),
                (
                    "granted",
                    models.JSONField(
                        default=list, help_text="The permissions that it needs and has."
                    ),
                ),
                (
                    "missing",
                    models.JSONField(default=list, help_text="Those that it needs and lacks."),
                ),
                (
                    "has_workflows",
                    models.BooleanField(default=False, help_text="Argo's kind is installed."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Wakeup",
            fields=[
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="scheduler.pool",
                    ),
                ),
                (
                    "sent_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="When its last message was."
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="pool",
            name="cluster",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="pools",
                to="scheduler.cluster",
            ),
        ),
        migrations.AddField(
            model_name="pool",
            name="groups",
            field=models.ManyToManyField(
                blank=True,
                help_text="Who may submit, besides admins. With none chosen, everyone may. Groups are made on the admin site.",
                to="auth.group",
            ),
        ),
        migrations.AddField(
            model_name="pool",
            name="topology",
            field=models.ForeignKey(
                blank=True,
                help_text="A job on several nodes then goes under the lowest switch that fits.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="topology.topology",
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
        migrations.CreateModel(
            name="JobForecast",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("progress", models.FloatField(default=0, help_text="From 0 to 1.")),
                ("result", models.JSONField(null=True)),
                ("error", models.TextField(blank=True)),
                ("tries", models.IntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "heard_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="Its last sign of life."
                    ),
                ),
                ("made_at", models.DateTimeField(null=True)),
                ("took_s", models.FloatField(default=0)),
                ("last_event", models.BigIntegerField(default=0)),
                ("draft", models.JSONField(null=True)),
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
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduler.job",
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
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
            name="Forecast",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("made_at", models.DateTimeField(null=True)),
                ("took_s", models.FloatField(default=0)),
                ("last_event", models.BigIntegerField(default=0)),
                (
                    "starts",
                    models.JSONField(
                        default=dict, help_text="By job id, in seconds since the epoch."
                    ),
                ),
                (
                    "notes",
                    models.JSONField(default=dict, help_text="Why each of the others has none."),
                ),
                (
                    "is_cut",
                    models.BooleanField(
                        default=False, help_text="The queue was too long to take whole."
                    ),
                ),
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="forecast",
                        to="scheduler.pool",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ExternalTry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("from_polls", models.BooleanField(default=False)),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField()),
                ("hosts", models.TextField()),
                (
                    "cpus",
                    models.BigIntegerField(
                        help_text="On all of its nodes together.", verbose_name="CPUs"
                    ),
                ),
                ("gpus", models.BigIntegerField(verbose_name="GPUs")),
                ("suspended_s", models.FloatField(default=0)),
                ("cpu_time_s", models.FloatField(null=True, verbose_name="CPU time (seconds)")),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="external_tries",
                        to="scheduler.job",
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "external tries",
            },
        ),
        migrations.CreateModel(
            name="LikelyForecast",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("made_at", models.DateTimeField(null=True)),
                ("took_s", models.FloatField(default=0)),
                ("last_event", models.BigIntegerField(default=0)),
                (
                    "starts",
                    models.JSONField(default=dict, help_text="Early, likely and late, by job id."),
                ),
                (
                    "has_history",
                    models.BooleanField(default=False, help_text="Enough jobs have ended."),
                ),
                (
                    "pool",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="MaintenanceWindow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
                (
                    "reason",
                    models.CharField(
                        help_text="Everyone can read it.",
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
                    "nodes",
                    models.TextField(
                        blank=True,
                        help_text="As n[1-4]. Empty is the whole pool.",
                        validators=[scheduler.models.validators.validate_hostlist],
                    ),
                ),
                (
                    "stop_jobs",
                    models.BooleanField(
                        default=False,
                        help_text="Those that still run when it begins go back to the queue. Leases end.",
                        verbose_name="stop the jobs in its way",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="maintenance_windows",
                        to="scheduler.pool",
                    ),
                ),
            ],
            options={
                "ordering": ["starts_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="MoveCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "from_state",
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
                        max_length=15,
                    ),
                ),
                (
                    "to_state",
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
                        max_length=15,
                    ),
                ),
                (
                    "cause",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("exited", "Its script exited"),
                            ("start_failed", "It could not start"),
                            ("returned", "Its holder gave it back"),
                            ("cancelled", "Someone cancelled it"),
                            ("resubmitted", "Its owner resubmitted it"),
                            ("time_limit", "It reached its time limit"),
                            ("out_of_memory", "It ran out of memory"),
                            ("not_renewed", "Its holder did not renew it"),
                            ("node_silent", "Its node fell silent"),
                            ("process_lost", "Its node lost track of it"),
                            ("peer_failed", "Its part on another node failed"),
                            ("script_ended", "Its script ended on the first node"),
                            ("requeued", "Someone requeued it"),
                            ("preempted", "It was preempted"),
                            ("maintenance", "It made way for maintenance"),
                            ("node_unhealthy", "Its node failed a health check"),
                            ("stuck", "Its pods could not start"),
                            ("superseded", "A later try took its place"),
                            ("external", "It was stopped from outside Shunter"),
                            ("unlisted", "The system that had it does not list it"),
                        ],
                        max_length=15,
                    ),
                ),
                ("final", models.BooleanField()),
                ("count", models.BigIntegerField()),
                (
                    "pool",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
            ],
        ),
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
                    "labels",
                    models.JSONField(
                        blank=True,
                        default=list,
                        validators=[scheduler.models.validators.validate_labels],
                    ),
                ),
                (
                    "reported_labels",
                    models.JSONField(default=list, editable=False, help_text="By its worker."),
                ),
                (
                    "address",
                    models.CharField(
                        blank=True,
                        editable=False,
                        help_text="By which other nodes reach it.",
                        max_length=255,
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
                ("drain_reason", models.TextField(blank=True, editable=False)),
                ("resumed_at", models.DateTimeField(editable=False, null=True)),
                (
                    "suspect",
                    models.BooleanField(
                        default=False,
                        editable=False,
                        help_text="Jobs keep failing on it, so it is chosen last.",
                    ),
                ),
                (
                    "quarantined",
                    models.BooleanField(
                        default=False,
                        editable=False,
                        help_text="It was drained for its jobs' failures.",
                    ),
                ),
                ("resetting_until", models.DateTimeField(editable=False, null=True)),
                (
                    "attributes",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="Its holder receives them.",
                        validators=[scheduler.models.validators.validate_pairs],
                    ),
                ),
                ("taken_cpus", models.IntegerField(default=0, editable=False)),
                ("taken_memory_mb", models.IntegerField(default=0, editable=False)),
                ("taken_gpus", models.IntegerField(default=0, editable=False)),
                (
                    "taints",
                    models.JSONField(
                        default=list, editable=False, help_text="Key, value and effect."
                    ),
                ),
                (
                    "lent",
                    models.JSONField(
                        default=list,
                        editable=False,
                        help_text="The CPUs, megabytes and GPUs that it has besides, which others' pods hold.",
                    ),
                ),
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
                    "outdated",
                    models.BooleanField(
                        default=False,
                        editable=False,
                        help_text="Its worker is too old for steps and terminals.",
                    ),
                ),
                (
                    "confinement",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("cgroup", "A cgroup for each job"),
                            ("affinity", "Pinned to cores"),
                            ("none", "None: it declares more CPUs than it has"),
                        ],
                        editable=False,
                        help_text="By its worker.",
                        max_length=10,
                    ),
                ),
                (
                    "foreign_gpus",
                    models.JSONField(
                        default=list,
                        editable=False,
                        help_text="Those in use by a process outside their job.",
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
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="nodes",
                        to="scheduler.pool",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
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
                            ("handed_over", "Handed Over"),
                            ("refused", "Refused"),
                            ("started", "Started"),
                            ("requeued", "Requeued"),
                            ("signalled", "Signalled"),
                            ("connected", "Connected"),
                            ("warned", "Warned"),
                            ("preempting", "Preempting"),
                            ("stopping", "Stopping"),
                            ("ended", "Ended"),
                            ("found", "Found"),
                            ("reported_late", "Reported Late"),
                            ("node_joined", "Node Joined"),
                            ("node_up", "Node Up"),
                            ("node_down", "Node Down"),
                            ("node_changed", "Node Changed"),
                            ("node_drained", "Node Drained"),
                            ("node_resumed", "Node Resumed"),
                            ("maintenance", "Maintenance"),
                        ],
                        max_length=15,
                    ),
                ),
                (
                    "from_state",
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
                    "to_state",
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
                    "cause",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("exited", "Its script exited"),
                            ("start_failed", "It could not start"),
                            ("returned", "Its holder gave it back"),
                            ("cancelled", "Someone cancelled it"),
                            ("resubmitted", "Its owner resubmitted it"),
                            ("time_limit", "It reached its time limit"),
                            ("out_of_memory", "It ran out of memory"),
                            ("not_renewed", "Its holder did not renew it"),
                            ("node_silent", "Its node fell silent"),
                            ("process_lost", "Its node lost track of it"),
                            ("peer_failed", "Its part on another node failed"),
                            ("script_ended", "Its script ended on the first node"),
                            ("requeued", "Someone requeued it"),
                            ("preempted", "It was preempted"),
                            ("maintenance", "It made way for maintenance"),
                            ("node_unhealthy", "Its node failed a health check"),
                            ("stuck", "Its pods could not start"),
                            ("superseded", "A later try took its place"),
                            ("external", "It was stopped from outside Shunter"),
                            ("unlisted", "The system that had it does not list it"),
                        ],
                        max_length=15,
                    ),
                ),
                ("try_number", models.IntegerField(null=True, verbose_name="try")),
                (
                    "final",
                    models.BooleanField(default=False, help_text="It is the job's final ending."),
                ),
                ("text", models.TextField(blank=True)),
                (
                    "by",
                    models.ForeignKey(
                        db_index=False,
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
                    "pool",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
                (
                    "node",
                    models.ForeignKey(
                        db_index=False,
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
                (
                    "sluid",
                    models.CharField(
                        blank=True, help_text="The same for each rank.", max_length=14
                    ),
                ),
                ("try_number", models.IntegerField(default=1, verbose_name="try")),
                ("superseded", models.BooleanField(default=False, help_text="By a later try.")),
                ("rank", models.IntegerField(default=0)),
                ("node_name", models.CharField(max_length=128)),
                ("gpus", models.JSONField(default=list, verbose_name="GPUs")),
                (
                    "external",
                    models.BooleanField(
                        default=False, help_text="It is the whole try, and has no node."
                    ),
                ),
                (
                    "number",
                    models.BigIntegerField(
                        help_text="The try's id in an outside system.", null=True
                    ),
                ),
                ("try_cpus", models.IntegerField(null=True, verbose_name="CPUs per node")),
                ("try_gpus", models.IntegerField(null=True, verbose_name="GPUs per node")),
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
                (
                    "stop_cause",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("exited", "Its script exited"),
                            ("start_failed", "It could not start"),
                            ("returned", "Its holder gave it back"),
                            ("cancelled", "Someone cancelled it"),
                            ("resubmitted", "Its owner resubmitted it"),
                            ("time_limit", "It reached its time limit"),
                            ("out_of_memory", "It ran out of memory"),
                            ("not_renewed", "Its holder did not renew it"),
                            ("node_silent", "Its node fell silent"),
                            ("process_lost", "Its node lost track of it"),
                            ("peer_failed", "Its part on another node failed"),
                            ("script_ended", "Its script ended on the first node"),
                            ("requeued", "Someone requeued it"),
                            ("preempted", "It was preempted"),
                            ("maintenance", "It made way for maintenance"),
                            ("node_unhealthy", "Its node failed a health check"),
                            ("stuck", "Its pods could not start"),
                            ("superseded", "A later try took its place"),
                            ("external", "It was stopped from outside Shunter"),
                            ("unlisted", "The system that had it does not list it"),
                        ],
                        help_text="Why it was told to stop, if it was.",
                        max_length=15,
                    ),
                ),
                (
                    "stop_by",
                    models.DateTimeField(
                        help_text="When its grace ends, once told to stop.", null=True
                    ),
                ),
                (
                    "preempted_for",
                    models.BigIntegerField(help_text="The job that took its place.", null=True),
                ),
                (
                    "adjustable",
                    models.BooleanField(
                        default=False, help_text="Its supervisor takes a new time limit."
                    ),
                ),
                ("output_size", models.BigIntegerField(default=0)),
                (
                    "step_port",
                    models.IntegerField(help_text="Where it takes its job's steps.", null=True),
                ),
                (
                    "instructions",
                    models.JSONField(help_text="Those that its node has yet to get.", null=True),
                ),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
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
                    "cause",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("exited", "Its script exited"),
                            ("start_failed", "It could not start"),
                            ("returned", "Its holder gave it back"),
                            ("cancelled", "Someone cancelled it"),
                            ("resubmitted", "Its owner resubmitted it"),
                            ("time_limit", "It reached its time limit"),
                            ("out_of_memory", "It ran out of memory"),
                            ("not_renewed", "Its holder did not renew it"),
                            ("node_silent", "Its node fell silent"),
                            ("process_lost", "Its node lost track of it"),
                            ("peer_failed", "Its part on another node failed"),
                            ("script_ended", "Its script ended on the first node"),
                            ("requeued", "Someone requeued it"),
                            ("preempted", "It was preempted"),
                            ("maintenance", "It made way for maintenance"),
                            ("node_unhealthy", "Its node failed a health check"),
                            ("stuck", "Its pods could not start"),
                            ("superseded", "A later try took its place"),
                            ("external", "It was stopped from outside Shunter"),
                            ("unlisted", "The system that had it does not list it"),
                        ],
                        help_text="Why it ended.",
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
                    "try_pool",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="scheduler.pool",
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
            name="PoolChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "subject",
                    models.CharField(
                        choices=[("jobs", "Jobs"), ("nodes", "Nodes"), ("settings", "Settings")],
                        max_length=10,
                    ),
                ),
                (
                    "keys",
                    models.JSONField(default=list, help_text="The jobs' ids, or the nodes' names."),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="scheduler.pool",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PoolHour",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.DateTimeField()),
                ("sampled_at", models.DateTimeField()),
                ("watched_s", models.FloatField(default=0)),
                ("held", models.JSONField(default=dict, help_text="By resource.")),
                (
                    "offered",
                    models.JSONField(
                        default=dict, help_text="By resource, on the nodes that were up."
                    ),
                ),
                (
                    "waited",
                    models.JSONField(
                        default=dict, help_text="Queued jobs, by their reason's code."
                    ),
                ),
                (
                    "short",
                    models.JSONField(default=dict, help_text="Those in line, by what was short."),
                ),
                ("max_queued", models.IntegerField(default=0)),
                (
                    "pool",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="hours",
                        to="scheduler.pool",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Quota",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "max_jobs",
                    models.IntegerField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                        verbose_name="jobs",
                    ),
                ),
                (
                    "max_cpus",
                    models.IntegerField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                        verbose_name="CPUs",
                    ),
                ),
                (
                    "max_gpus",
                    models.IntegerField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                        verbose_name="GPUs",
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="auth.group",
                    ),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="quotas",
                        to="scheduler.pool",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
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
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="jobs",
                to="scheduler.reason",
            ),
        ),
        migrations.CreateModel(
            name="Replay",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("progress", models.FloatField(default=0, help_text="From 0 to 1.")),
                ("result", models.JSONField(null=True)),
                ("error", models.TextField(blank=True)),
                ("tries", models.IntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "heard_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="Its last sign of life."
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="Of the pool, or of the trace's file.", max_length=200
                    ),
                ),
                ("days", models.IntegerField(null=True)),
                ("trace", models.BinaryField(help_text="As it was uploaded.", null=True)),
                ("policies", models.JSONField()),
                (
                    "node",
                    models.CharField(
                        blank=True, help_text="The one that others are like.", max_length=128
                    ),
                ),
                ("more_nodes", models.JSONField(default=list, help_text="Below zero, fewer.")),
                ("quotas", models.JSONField(default=list)),
                ("preemption", models.JSONField(default=list)),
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
                    "pool",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="job",
            name="script",
            field=models.ForeignKey(
                db_index=False,
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="scheduler.script",
            ),
        ),
        migrations.CreateModel(
            name="Share",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "weight",
                    models.IntegerField(
                        default=1,
                        help_text="Everyone starts with 1.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                        verbose_name="share",
                    ),
                ),
                (
                    "settled",
                    models.FloatField(
                        default=0, editable=False, help_text="Of jobs that have ended."
                    ),
                ),
                (
                    "settled_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "used",
                    models.FloatField(
                        default=0, editable=False, help_text="All, as of the last cycle."
                    ),
                ),
                (
                    "rank",
                    models.IntegerField(default=0, editable=False, help_text="Lower goes first."),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shares",
                        to="scheduler.pool",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["rank", "id"],
            },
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
        migrations.CreateModel(
            name="UsageRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("cpu_s", models.FloatField(verbose_name="CPU-seconds held")),
                ("gpu_s", models.FloatField(verbose_name="GPU-seconds held")),
                (
                    "cpu_measured_s",
                    models.FloatField(help_text="Of those held, where the use is known."),
                ),
                ("gpu_measured_s", models.FloatField()),
                ("cpu_used_s", models.FloatField(help_text="Of those measured.")),
                ("gpu_used_s", models.FloatField()),
                ("starts", models.FloatField(help_text="The tries that began.")),
                ("wait_s", models.FloatField(help_text="How long those had waited, together.")),
                (
                    "holder",
                    models.CharField(help_text="user:ID, or else account:NAME.", max_length=80),
                ),
                ("nodes", models.TextField(help_text="A hostlist. Each has an equal part.")),
                ("start", models.FloatField(db_index=True, help_text="In seconds since 1970.")),
                ("end", models.FloatField()),
                (
                    "pool",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="UsageTotal",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("cpu_s", models.FloatField(verbose_name="CPU-seconds held")),
                ("gpu_s", models.FloatField(verbose_name="GPU-seconds held")),
                (
                    "cpu_measured_s",
                    models.FloatField(help_text="Of those held, where the use is known."),
                ),
                ("gpu_measured_s", models.FloatField()),
                ("cpu_used_s", models.FloatField(help_text="Of those measured.")),
                ("gpu_used_s", models.FloatField()),
                ("starts", models.FloatField(help_text="The tries that began.")),
                ("wait_s", models.FloatField(help_text="How long those had waited, together.")),
                (
                    "by",
                    models.CharField(
                        choices=[("holder", "Holder"), ("node", "Node"), ("pool", "Pool")],
                        max_length=6,
                    ),
                ),
                ("span_s", models.IntegerField()),
                (
                    "start",
                    models.BigIntegerField(
                        help_text="In seconds since 1970. A multiple of the span."
                    ),
                ),
                ("name", models.TextField(blank=True, help_text="Of the holder or the node.")),
                (
                    "pool",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ExternalJob",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="external",
                        serialize=False,
                        to="scheduler.job",
                    ),
                ),
                (
                    "mirrored",
                    models.BooleanField(
                        default=False, help_text="It was submitted straight there."
                    ),
                ),
                (
                    "label",
                    models.CharField(
                        blank=True,
                        help_text="Empty until the hand-over is sure.",
                        max_length=40,
                        verbose_name="its id there",
                    ),
                ),
                (
                    "number",
                    models.BigIntegerField(
                        help_text="A task has its own once it has started.", null=True
                    ),
                ),
                (
                    "account",
                    models.CharField(blank=True, max_length=64, verbose_name="Unix account"),
                ),
                ("priority", models.BigIntegerField(null=True)),
                ("hosts", models.TextField(blank=True)),
                (
                    "suspended",
                    models.BooleanField(
                        default=False, help_text="It has started, and is paused there."
                    ),
                ),
                (
                    "fingerprint",
                    models.CharField(blank=True, help_text="Of what its job shows.", max_length=16),
                ),
                (
                    "gone_at",
                    models.DateTimeField(help_text="Since when it has not been listed.", null=True),
                ),
                (
                    "held",
                    models.BooleanField(default=False, help_text="What Shunter last asked for."),
                ),
                ("refused", models.BooleanField(default=False)),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="When it is offered again if refused, or given up if unconfirmed.",
                        null=True,
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to="scheduler.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FirstForecast",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="first_forecast",
                        serialize=False,
                        to="scheduler.job",
                    ),
                ),
                ("made_at", models.DateTimeField()),
                (
                    "expected_s",
                    models.FloatField(help_text="If every job ran to its limit.", null=True),
                ),
                ("drawn", models.JSONField(help_text="Early, likely and late, as simulated.")),
                ("given", models.JSONField(help_text="The same, calibrated.")),
                (
                    "pool",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="first_forecasts",
                        to="scheduler.pool",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="KubernetesObject",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="object",
                        serialize=False,
                        to="scheduler.job",
                    ),
                ),
                ("kind", models.CharField(max_length=10)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                ("uid", models.CharField(max_length=64, verbose_name="UID")),
                (
                    "followed",
                    models.BooleanField(default=True, help_text="There may be more to do with it."),
                ),
                (
                    "unqueued",
                    models.BooleanField(
                        default=False, help_text="It runs without having been admitted."
                    ),
                ),
                (
                    "fingerprint",
                    models.CharField(blank=True, help_text="Of what it asks for.", max_length=32),
                ),
                ("priority", models.IntegerField(default=0, help_text="As its annotation asks.")),
                ("sized_by", models.TextField(blank=True)),
                (
                    "problem",
                    models.TextField(
                        blank=True, help_text="Why it cannot be admitted as it is written."
                    ),
                ),
                ("warnings", models.TextField(blank=True)),
                ("stuck", models.TextField(blank=True, help_text="Why its pods cannot start.")),
                ("stuck_since", models.DateTimeField(null=True)),
                (
                    "log_cursors",
                    models.JSONField(default=dict, help_text="The last line stored, by container."),
                ),
                (
                    "pool",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="scheduler.pool",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="pool",
            constraint=models.CheckConstraint(
                condition=models.Q(("aging_cap__gte", 0), ("aging_step_s__gte", 1)),
                name="pool_ages_forward",
            ),
        ),
        migrations.AddConstraint(
            model_name="pool",
            constraint=models.UniqueConstraint(
                fields=("cluster", "partition"),
                name="partition_once",
                violation_error_message="That partition already has a pool.",
            ),
        ),
        migrations.AddConstraint(
            model_name="externaltry",
            constraint=models.UniqueConstraint(
                fields=("job", "started_at"), name="external_try_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="maintenancewindow",
            constraint=models.CheckConstraint(
                condition=models.Q(("ends_at__gt", models.F("starts_at"))),
                name="window_ends_after_its_start",
                violation_error_message="It must end after it starts.",
            ),
        ),
        migrations.AddConstraint(
            model_name="movecount",
            constraint=models.UniqueConstraint(
                fields=("pool", "from_state", "to_state", "cause", "final"),
                name="move_counted_once",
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
                condition=models.Q(("cpus__gte", 0), ("gpus__gte", 0), ("memory_mb__gte", 0)),
                name="node_has_resources",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("node__isnull", False)), fields=["node"], name="event_node"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["pool", "id"], name="event_pool"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["at"], name="event_at"),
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
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("number__isnull", False)),
                fields=["number"],
                name="attempt_number",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(
                fields=("job", "try_number", "rank"), name="attempt_once_per_try"
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("ended_at", None),
                        ("outcome", ""),
                        models.Q(("node__isnull", False), ("external", True), _connector="OR"),
                    ),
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
            model_name="poolhour",
            constraint=models.UniqueConstraint(fields=("pool", "start"), name="pool_hour_once"),
        ),
        migrations.AddConstraint(
            model_name="quota",
            constraint=models.CheckConstraint(
                condition=models.Q(("user", None), ("group", None), _connector="OR"),
                name="quota_for_user_or_group",
                violation_error_message="Name a user or a group, not both.",
            ),
        ),
        migrations.AddConstraint(
            model_name="quota",
            constraint=models.UniqueConstraint(fields=("pool", "user"), name="quota_once_per_user"),
        ),
        migrations.AddConstraint(
            model_name="quota",
            constraint=models.UniqueConstraint(
                fields=("pool", "group"), name="quota_once_per_group"
            ),
        ),
        migrations.AddConstraint(
            model_name="quota",
            constraint=models.UniqueConstraint(
                condition=models.Q(("group", None), ("user", None)),
                fields=("pool",),
                name="quota_once_for_others",
            ),
        ),
        migrations.AddConstraint(
            model_name="reason",
            constraint=models.UniqueConstraint(fields=("pool", "key"), name="reason_once_per_pool"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["pool", "state", "-effective_priority", "queued_since", "id"],
                name="job_line",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("reason__isnull", False)), fields=["reason"], name="job_reason"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("array__isnull", False)), fields=["array"], name="job_array"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("script__isnull", False)), fields=["script"], name="job_script"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state", "id"], name="job_state"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", False)),
                fields=["finished_at"],
                name="job_finished",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("usage_pending", True)),
                fields=["pool", "finished_at"],
                name="job_usage_pending",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["owner", "state"], name="job_owner_state"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["name", "id"], name="job_by_name"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["-effective_priority", "id"], name="job_by_priority"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["-cpus", "id"], name="job_by_cpus"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["submitted_at", "id"], name="job_by_submission"),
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
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("final", False),
                    models.Q(("state__in", ("queued", "running")), _negated=True),
                    _connector="OR",
                ),
                name="job_final_when_ended",
            ),
        ),
        migrations.AddConstraint(
            model_name="share",
            constraint=models.UniqueConstraint(fields=("pool", "user"), name="share_once"),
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
        migrations.AddConstraint(
            model_name="usagetotal",
            constraint=models.UniqueConstraint(
                fields=("by", "span_s", "start", "pool", "name"), name="usage_total_once"
            ),
        ),
        migrations.AddIndex(
            model_name="externaljob",
            index=models.Index(fields=["cluster", "gone_at"], name="external_job_listed"),
        ),
        migrations.AddIndex(
            model_name="externaljob",
            index=models.Index(fields=["label"], name="external_job_label"),
        ),
        migrations.AddConstraint(
            model_name="externaljob",
            constraint=models.UniqueConstraint(
                condition=models.Q(("gone_at", None), models.Q(("label", ""), _negated=True)),
                fields=("cluster", "label"),
                name="external_job_once",
            ),
        ),
        migrations.AddIndex(
            model_name="firstforecast",
            index=models.Index(fields=["pool", "job"], name="first_forecast_latest"),
        ),
        migrations.AddIndex(
            model_name="kubernetesobject",
            index=models.Index(
                condition=models.Q(("followed", True)), fields=["pool"], name="object_followed"
            ),
        ),
        migrations.AddConstraint(
            model_name="kubernetesobject",
            constraint=models.UniqueConstraint(
                condition=models.Q(("followed", True)),
                fields=("pool", "uid"),
                name="object_followed_once",
            ),
        ),
        trigrams.index("job_search", "scheduler_job", "name", where="finished_at IS NOT NULL"),
    ]
