from celery import shared_task
from django.conf import settings

from notifications import triggers
from notifications.services import outbox, sending


@shared_task(name="notifications.deliver")
def deliver() -> None:
    sending.start_senders()
    while outbox.announce():
        sending.start_senders()


@shared_task(name="notifications.watch_jobs")
def watch_jobs() -> None:
    if settings.EMAIL_URL:
        outbox.add(triggers.of_active_jobs())


@shared_task(name="notifications.tidy")
def tidy() -> None:
    sending.tidy()
