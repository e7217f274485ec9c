"""Each user's choice of mail."""

from collections.abc import Iterable

from django.contrib.auth.models import User

from notifications.models import MailChoice
from scheduler.sbatch.mail_types import MailType

OFFERED = {
    MailType.FAIL.value: "fails, times out, runs out of memory or is lost",
    MailType.END.value: "ends, in any way",
    MailType.BEGIN.value: "starts",
    MailType.REQUEUE.value: "is preempted, or else queued again",
    MailType.TIME_LIMIT_90.value: "has used 90% of its time limit",
    MailType.INVALID_DEPEND.value: "can never start",
    MailType.IDLE_GPU.value: "leaves its GPUs idle",
}


def of(user: User) -> MailChoice:
    return MailChoice.objects.filter(user=user).first() or MailChoice(user=user)


def put(user: User, *, mail_types: Iterable[str]) -> None:
    chosen = list(dict.fromkeys(mail_types))
    MailChoice.objects.update_or_create(user=user, defaults={"mail_types": chosen})
