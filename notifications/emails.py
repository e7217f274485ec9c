"""The text of a mail: about a job, or with a link that sets a password."""

from collections.abc import Iterable
from textwrap import indent

from django.urls import reverse

from core.pages import site_url
from core.services.passwords import password_link
from notifications.models import Delivery
from notifications.triggers import ARRAY_ENDED
from scheduler.models import Job
from scheduler.models.states import RETRYABLE
from scheduler.queries import logs
from scheduler.sbatch.mail_types import MailType
from scheduler.services import profiles
from scheduler.views import sentences

LAST_LINES = 20
INVITED, RESET, DIGEST = "INVITED", "RESET", "DIGEST"
ENDINGS = (MailType.END, MailType.FAIL, ARRAY_ENDED)
OF_QUEUED_JOBS = (MailType.REQUEUE, MailType.INVALID_DEPEND)


def body(delivery: Delivery) -> str:
    if delivery.type in (INVITED, RESET):
        return _about_a_password(delivery)
    paragraphs = [delivery.body] if delivery.type == DIGEST else _about_a_job(delivery)
    signature = f"-- \nChoose what you are told: {site_url()}{reverse('notifications')}\n"
    return "\n\n".join([f"{delivery.summary}.", *paragraphs, signature])


def listing(deliveries: Iterable[Delivery]) -> str:
    """Return a digest's text: a line for each mail that it replaces."""
    url = site_url()
    return "\n".join(
        f"{each.summary} {url}{reverse('job', args=[each.job_id])}" if each.job_id else each.summary
        for each in deliveries
    )


def _about_a_password(delivery: Delivery) -> str:
    assert delivery.user
    return (
        f"{delivery.summary}. Your username at {site_url()} is {delivery.user.username}.\n\n"
        f"Choose a password here, within three days:\n\n{password_link(delivery.user)}\n\n"
        "If you did not expect this, you need do nothing.\n"
    )


def _about_a_job(delivery: Delivery) -> list[str]:
    job, found = delivery.job, []
    if job and job.array and delivery.type == ARRAY_ENDED:
        found.append(site_url() + job.array.get_absolute_url())
        if job := job.array.jobs.filter(state__in=RETRYABLE).order_by("pk").first():
            found.append(f"The first to fail was job {job.pk}, at index {job.array_index}.")
    if job is None:
        return found
    if delivery.type in ENDINGS:
        found += [_how_it_stands(job), *_diagnosis(job)]
    elif job.is_queued if delivery.type in OF_QUEUED_JOBS else job.is_running:
        found.append(_how_it_stands(job))
    else:  # The mail is written when it is sent, which may be late.
        found.append(
            f"That has changed since. Its state is now: {job.get_state_display().lower()}."
        )
    return [*found, site_url() + job.get_absolute_url()]


def _how_it_stands(job: Job) -> str:
    if not job.is_queued:
        return sentences.how_it_goes(job, with_detail=True)
    if job.reason and not job.reason.in_line:
        return f"{job.reason.meaning.describe(job.reason.message)} {job.reason.meaning.remedy}"
    return "It is in the queue."


def _diagnosis(job: Job) -> list[str]:
    """Return the last lines of a job that failed, and the advice for any that has ended."""
    found = []
    if job.state in RETRYABLE and (last := logs.last_lines(job, LAST_LINES)):
        found.append(f"Its last lines of output:\n\n{indent(last, '    ')}")
    if job.final and (profile := profiles.of(job)):
        found += [each.message for each in profile.advice]
    return found
