from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduler", "0016_job_rerun"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="answer_s",
            field=models.FloatField(
                default=0, help_text="How long Slurm last took to list it all."
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="failures",
            field=models.IntegerField(default=0, help_text="The polls that have failed in a row."),
        ),
        migrations.AddField(
            model_name="cluster",
            name="min_job_age_s",
            field=models.IntegerField(
                help_text="How long it lists a job that has ended. 0 is for ever.",
                null=True,
                verbose_name="MinJobAge",
            ),
        ),
        migrations.AddField(
            model_name="externaljob",
            name="suspended",
            field=models.BooleanField(
                default=False, help_text="It has started, and is paused there."
            ),
        ),
    ]
