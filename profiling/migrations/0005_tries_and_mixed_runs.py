from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("profiling", "0004_search_and_sort"),
    ]

    operations = [
        migrations.AddField(
            model_name="profilerun",
            name="earlier_tries_s",
            field=models.FloatField(default=0, help_text="Time run before `started_at`."),
        ),
        migrations.AddField(
            model_name="profilerun",
            name="mix_sign",
            field=models.CharField(
                blank=True, help_text="Why it may be several jobs.", max_length=15
            ),
        ),
        migrations.AddField(
            model_name="profilerun",
            name="tries",
            field=models.IntegerField(default=1, help_text="Its figures are of all of them."),
        ),
    ]
