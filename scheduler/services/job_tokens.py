"""The secrets of a running job. They are derived from the server's key, so none is stored."""

import re

from django.utils.crypto import constant_time_compare, salted_hmac

from scheduler.models import Attempt

PREFIX = "shunter_job_"


def token(attempt: Attempt) -> str:
    """Return the token with which Slurm's commands in the job call the API."""
    return f"{PREFIX}{attempt.key.hex}_{_signature('token', attempt.key.hex)}"


def attempt_with(secret: str) -> Attempt | None:
    """Return the attempt whose token this is, while it runs for an active user."""
    found = re.fullmatch(rf"{PREFIX}([0-9a-f]{{32}})_([0-9a-f]+)", secret)
    if not (found and constant_time_compare(found[2], _signature("token", found[1]))):
        return None
    running = Attempt.objects.open().current().filter(job__owner__is_active=True)
    return running.select_related("job__owner").filter(key=found[1]).first()


def step_secret(attempt: Attempt) -> str:
    """Return what the nodes of one try prove to each other that they know."""
    started_at = attempt.started_at.timestamp()  # A restored server may use an id again.
    return _signature("steps", f"{attempt.job_id} {attempt.try_number} {started_at}")


def _signature(purpose: str, value: str) -> str:
    return salted_hmac(f"shunter.job.{purpose}", value, algorithm="sha256").hexdigest()
