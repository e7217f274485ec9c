import pytest

from notifications import tasks
from notifications.models import Delivery
from notifications.services import outbox, sending
from tests.scheduler.conftest import farm, lab, new_cycles_worker, node  # noqa: F401
from tests.support.receivers import smtp_server, webhook_receiver


def deliver():
    """Does what the worker's tasks would, but in this thread, which has the test's transaction."""
    while outbox.announce():
        pass
    tasks.watch_jobs()
    for webhook_id in set(Delivery.objects.values_list("webhook", flat=True)):
        sending.send_due(webhook_id)


@pytest.fixture
def inbox(settings):
    with smtp_server() as inbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_URL, settings.EMAIL_PORT = inbox.url, inbox.port
        settings.EMAIL_HOST, settings.SHUNTER_PUBLIC_URL = "127.0.0.1", "http://shunter.test"
        yield inbox


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with webhook_receiver() as receiver:
        yield receiver


@pytest.fixture
def owner(owner):
    owner.email = "owner@shunter.test"
    owner.save()
    return owner
