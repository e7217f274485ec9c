import os

from celery import Celery
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

app = Celery("shunter")
app.add_defaults(lambda: settings.CELERY)
app.autodiscover_tasks()
app.set_default()
