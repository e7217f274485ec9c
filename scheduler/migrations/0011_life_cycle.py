import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import scheduler.executors


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0010_plain_names"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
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
                            ("superseded", "A later try took its place"),
                            ("external", "It was stopped from outside Shunter"),
                            ("unlisted", "The system that had it does not list it"),
                        ],
                        max_length=15,
                    ),
                ),
                ("final", models.BooleanField()),
                ("count", models.BigIntegerField()),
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
            ],
        ),
        migrations.RemoveConstraint(
            model_name="externaljob",
            name="slurm_job_once",
        ),
        migrations.RenameIndex(
            model_name="externaljob",
            new_name="external_job_listed",
            old_name="slurm_job_listed",
        ),
        migrations.RenameIndex(
            model_name="externaljob",
            new_name="external_job_label",
            old_name="slurm_job_label",
        ),
        migrations.RemoveField(
            model_name="forecast",
            name="edit_count",
        ),
        migrations.RemoveField(
            model_name="job",
            name="last_edit",
        ),
        migrations.RemoveField(
            model_name="jobforecast",
            name="edit_count",
        ),
        migrations.RemoveField(
            model_name="pool",
            name="edit_count",
        ),
        migrations.AddField(
            model_name="attempt",
            name="cause",
            field=models.CharField(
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
                    ("superseded", "A later try took its place"),
                    ("external", "It was stopped from outside Shunter"),
                    ("unlisted", "The system that had it does not list it"),
                ],
                help_text="Why it ended.",
                max_length=15,
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="stop_cause",
            field=models.CharField(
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
                    ("superseded", "A later try took its place"),
                    ("external", "It was stopped from outside Shunter"),
                    ("unlisted", "The system that had it does not list it"),
                ],
                help_text="Why it was told to stop, if it was.",
                max_length=15,
            ),
        ),
        migrations.AddField(
            model_name="event",
            name="cause",
            field=models.CharField(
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
                    ("superseded", "A later try took its place"),
                    ("external", "It was stopped from outside Shunter"),
                    ("unlisted", "The system that had it does not list it"),
                ],
                max_length=15,
            ),
        ),
        migrations.AddField(
            model_name="event",
            name="final",
            field=models.BooleanField(default=False, help_text="It is the job's final ending."),
        ),
        migrations.AddField(
            model_name="event",
            name="from_state",
            field=models.CharField(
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
        migrations.AddField(
            model_name="event",
            name="pool",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="scheduler.pool",
            ),
        ),
        migrations.AddField(
            model_name="event",
            name="to_state",
            field=models.CharField(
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
        migrations.AddField(
            model_name="event",
            name="try_number",
            field=models.IntegerField(null=True, verbose_name="try"),
        ),
        migrations.AddField(
            model_name="job",
            name="cause",
            field=models.CharField(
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
                    ("superseded", "A later try took its place"),
                    ("external", "It was stopped from outside Shunter"),
                    ("unlisted", "The system that had it does not list it"),
                ],
                help_text="Why it stopped.",
                max_length=15,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="edited_at",
            field=models.DateTimeField(
                help_text="Older forecasts no longer hold for it.", null=True
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="final",
            field=models.BooleanField(
                default=False, help_text="It has ended, and that cannot change."
            ),
        ),
        migrations.AddField(
            model_name="pool",
            name="discarded_cycles",
            field=models.BigIntegerField(default=0, editable=False),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="claim",
            field=models.BigIntegerField(
                default=0, help_text="Counts the times that it was locked."
            ),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="conf",
            field=models.CharField(
                blank=True,
                help_text="Its path on the machine that runs Slurm's commands. Empty for the default one.",
                max_length=1024,
                unique=True,
                validators=[
                    django.core.validators.RegexValidator("^/", "Give a path that starts with /.")
                ],
                verbose_name="slurm.conf",
            ),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="due_at",
            field=models.DateTimeField(
                default=django.utils.timezone.now, help_text="When the next poll is due."
            ),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="error",
            field=models.TextField(blank=True, help_text="Why the last poll failed."),
        ),
        migrations.AlterField(
            model_name="discovery",
            name="conf",
            field=models.CharField(
                blank=True,
                help_text="Its path on the machine that runs Slurm's commands. Empty for the default one.",
                max_length=1024,
                validators=[
                    django.core.validators.RegexValidator("^/", "Give a path that starts with /.")
                ],
                verbose_name="slurm.conf",
            ),
        ),
        migrations.AlterField(
            model_name="event",
            name="by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AlterField(
            model_name="event",
            name="kind",
            field=models.CharField(
                choices=[
                    ("submitted", "Submitted"),
                    ("changed", "Changed"),
                    ("held", "Held"),
                    ("released", "Released"),
                    ("handed_over", "Handed Over"),
                    ("refused", "Refused"),
                    ("started", "Started"),
                    ("requeued", "Requeued"),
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
                ],
                max_length=15,
            ),
        ),
        migrations.AlterField(
            model_name="event",
            name="node",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="events",
                to="scheduler.node",
            ),
        ),
        migrations.AlterField(
            model_name="externaljob",
            name="gone_at",
            field=models.DateTimeField(help_text="Since when it has not been listed.", null=True),
        ),
        migrations.AlterField(
            model_name="externaljob",
            name="held",
            field=models.BooleanField(default=False, help_text="What Shunter last asked for."),
        ),
        migrations.AlterField(
            model_name="externaljob",
            name="label",
            field=models.CharField(
                blank=True,
                help_text="Empty until the hand-over is sure.",
                max_length=40,
                verbose_name="its id there",
            ),
        ),
        migrations.AlterField(
            model_name="externaljob",
            name="mirrored",
            field=models.BooleanField(default=False, help_text="It was submitted straight there."),
        ),
        migrations.AlterField(
            model_name="job",
            name="renewed_at",
            field=models.DateTimeField(help_text="Its holder's last sign of life.", null=True),
        ),
        migrations.AlterField(
            model_name="pool",
            name="executor",
            field=models.CharField(
                choices=scheduler.executors.choices, default="worker", max_length=10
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
        migrations.AddConstraint(
            model_name="externaljob",
            constraint=models.UniqueConstraint(
                condition=models.Q(("gone_at", None), models.Q(("label", ""), _negated=True)),
                fields=("cluster", "label"),
                name="external_job_once",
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
        migrations.AddField(
            model_name="movecount",
            name="pool",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="scheduler.pool",
            ),
        ),
        migrations.AddField(
            model_name="poolchange",
            name="pool",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="changes",
                to="scheduler.pool",
            ),
        ),
        migrations.AddConstraint(
            model_name="movecount",
            constraint=models.UniqueConstraint(
                fields=("pool", "from_state", "to_state", "cause", "final"),
                name="move_counted_once",
            ),
        ),
    ]
