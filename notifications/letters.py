"""The text of a mail: about a job, or with a link that sets a password."""

from textwrap import indent

from django.urls import reverse

from core.pages import site_url
from core.services.accounts import password_link
from notifications.models import Delivery
from notifications.occasions import ARRAY_ENDED
from scheduler.models import Job
from scheduler.models.states import RETRYABLE
from scheduler.queries import logs
from scheduler.services import profiles
from scheduler.views import sentences

LAST_LINES, LAST_BYTES = 20, 4000
INVITED, RESET = "INVITED", "RESET"


def body(delivery: Delivery) -> str:
    return (
        _about_a_password(delivery) if delivery.type in (INVITED, RESET) else _about_a_job(delivery)
    )


def _about_a_password(delivery: Delivery) -> str:
    assert delivery.user
    return (
        f"{delivery.summary}. Your username at {site_url()} is {delivery.user.username}.\n\n"
        f"Choose a password here, within three days:\n\n{password_link(delivery.user)}\n\n"
        "If you did not expect this, you need do nothing.\n"
    )


def _about_a_job(delivery: Delivery) -> str:
    job, paragraphs = delivery.job, [f"{delivery.summary}."]
    if job and job.array and delivery.type == ARRAY_ENDED:
        paragraphs.append(site_url() + job.array.get_absolute_url())
        if job := job.array.jobs.filter(state__in=RETRYABLE).order_by("pk").first():
            paragraphs.append(f"The first to fail was job {job.pk}, at index {job.array_index}.")
    if job:
        paragraphs += [_how_it_stands(job), *_diagnosis(job), site_url() + job.get_absolute_url()]
    paragraphs.append(f"-- \nChoose what you are told: {site_url()}{reverse('notifications')}")
    return "\n\n".join(paragraphs) + "\n"


def _how_it_stands(job: Job) -> str:
    if not job.is_queued:
        return sentences.how_it_goes(job, with_detail=True)
    if job.reason and not job.reason.in_line:
        return f"{job.reason.meaning.describe(job.reason.message)} {job.reason.meaning.remedy}"
    return "It is in the queue."


def _diagnosis(job: Job) -> list[str]:
    """Return the last lines of a job that failed, and the advice for any that has ended."""
    found = []
    if job.state in RETRYABLE:
        lines = logs.as_on_a_terminal(logs.read(job, LAST_BYTES)).rstrip().splitlines()
        if last := "\n".join(lines[-LAST_LINES:]):
            found.append(f"Its last lines of output:\n\n{indent(last, '    ')}")
    if job.final and (profile := profiles.of(job)):
        found += [each.message for each in profile.advice]
    return found
