"""Lets Slurm's commands inside a job call the API, with the job's own token.

A node can read that token, so it must not reach past the node's pool: it acts as the job's owner
without any rights of an admin, and only on the jobs of that pool.
"""

from typing import Any

from rest_framework.authentication import SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.request import Request

from core.api.authentication import BearerAuthentication, TokenAuthentication, TokenScheme
from scheduler.models import Attempt
from scheduler.services import job_tokens


class JobAuthentication(BearerAuthentication):
    def authenticate_credentials(self, key: str) -> Any:
        if not key.startswith(job_tokens.PREFIX):
            return None  # The next class gets it.
        if (attempt := job_tokens.attempt_with(key)) is None or not (owner := attempt.job.owner):
            raise AuthenticationFailed("This is not the token of a running job.")
        owner.is_staff = owner.is_superuser = False  # In this request only.
        return owner, attempt


class JobTokenScheme(TokenScheme):  # type: ignore[no-untyped-call]
    target_class = JobAuthentication  # type: ignore[assignment]
    name = "jobToken"


ALSO_JOBS = [JobAuthentication, TokenAuthentication, SessionAuthentication]


def pool_of_calling_job(request: Request) -> int | None:
    """Return the pool to which the request is confined, if a job has made it."""
    return request.auth.job.pool_id if isinstance(request.auth, Attempt) else None


def require_own_pool(request: Request, pool_id: int) -> None:
    if pool_of_calling_job(request) not in (None, pool_id):
        raise PermissionDenied(
            "A job's own token reaches only its own pool. Give the job SHUNTER_TOKEN to go further."
        )
