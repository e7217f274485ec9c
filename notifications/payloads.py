"""What a webhook is told. It is only what a user with no rights over the job could see."""

import json
from collections.abc import Iterator
from datetime import datetime
from html import escape
from typing import Any
from uuid import uuid4

from django.utils import timezone

from core.pages import site_url
from notifications.models import Delivery, EventType, Format, Webhook
from scheduler.models import Cause, Event, EventKind, Job, JobState, Node
from scheduler.models.states import RETRYABLE

BY_KIND: dict[str, EventType] = {
    EventKind.SUBMITTED: EventType.JOB_SUBMITTED,
    EventKind.STARTED: EventType.JOB_STARTED,
    EventKind.REQUEUED: EventType.JOB_REQUEUED,
    EventKind.NODE_JOINED: EventType.NODE_JOINED,
    EventKind.NODE_UP: EventType.NODE_UP,
    EventKind.NODE_DOWN: EventType.NODE_DOWN,
    EventKind.NODE_DRAINED: EventType.NODE_DRAINED,
    EventKind.NODE_RESUMED: EventType.NODE_RESUMED,
}
TEST_TYPE = "test"


def of(event: Event, webhook: Webhook) -> Iterator[Delivery]:
    """Yield a delivery for each of the event's types that the webhook asks for."""
    if webhook.pool_id not in (None, event.pool_id) or event.at < webhook.created_at:
        return
    types = [each for each in _types(event) if each in webhook.events]
    # In a chat, an event's types would all read the same.
    for type_ in types[-1:] if webhook.format == Format.SLACK else types:
        subject = event.job or event.node
        assert subject
        url = site_url() + subject.get_absolute_url()
        title = f"{'Job' if event.job else 'Node'} {subject} in {event.pool or 'no pool'}"
        summary, key = f"{title}: {_text(event)}", f"{type_}:{event.pk}"
        yield _delivery(webhook, key, type_, event.at, summary, _data(event) | {"url": url})


def kinds_for(webhook: Webhook) -> set[str]:
    """Return the kinds of event that the webhook may be told of, besides final endings."""
    kinds = {kind for kind, type_ in BY_KIND.items() if type_ in webhook.events}
    return kinds | {EventKind.REQUEUED}  # It may be a preemption.


def test_for(webhook: Webhook) -> Delivery:
    summary, data = "A test from Shunter", {"url": site_url()}
    return _delivery(webhook, str(uuid4()), TEST_TYPE, timezone.now(), summary, data)


def _types(event: Event) -> Iterator[EventType]:
    if event.kind in BY_KIND:
        yield BY_KIND[event.kind]
    if event.cause == Cause.PREEMPTED and (event.kind == EventKind.REQUEUED or event.final):
        yield EventType.JOB_PREEMPTED
    if event.final:
        yield EventType.JOB_ENDED
        if event.to_state in RETRYABLE:
            yield EventType.JOB_FAILED


def _text(event: Event) -> str:
    if event.kind == EventKind.NODE_DRAINED and not event.by:
        return EventKind.NODE_DRAINED.sentence()  # The rest may be a health check's output.
    if event.final and event.redacted:
        return EventKind.ENDED.sentence(JobState(event.to_state).label.lower())
    return event.shown_text


def _delivery(
    webhook: Webhook, key: str, type_: str, at: datetime, summary: str, data: dict[str, Any]
) -> Delivery:
    body: dict[str, Any] = {"type": type_, "timestamp": at.isoformat(), "data": data}
    if webhook.format == Format.SLACK:
        body = {"text": f"{_as_code(summary)} {data['url']}"}
    key = f"webhook:{webhook.pk}:{key}"
    return Delivery(webhook=webhook, key=key, type=type_, summary=summary, body=json.dumps(body))


def _as_code(text: str) -> str:
    """Quote text as code, the one place where neither chat reads markup or `@channel`."""
    one_line = " ".join(text.replace("`", "'").split())
    return f"`{escape(one_line, quote=False)}`"


def _data(event: Event) -> dict[str, Any]:
    return {
        "event": event.pk,
        "pool": event.pool and event.pool.name,
        "text": _text(event),
        "by": event.shown_by,
        "job": event.job and _job(event.job, event),
        "node": event.node and _node(event.node),
    }


def _job(job: Job, event: Event) -> dict[str, Any]:
    """Describe the job with the event's state, since it may have moved on."""
    return {
        "id": job.pk,
        "name": job.shown_name,
        "owner": job.owner.username if job.owner and not job.redacted else None,
        "state": event.to_state,
        "cause": event.cause or None,
        "final": event.final,
        "try_number": event.try_number,
        "exit_code": job.exit_code if event.final else None,
        "array_id": job.array_id,
        "array_index": job.array_index,
    }


def _node(node: Node) -> dict[str, Any]:
    return {"id": node.pk, "name": node.name}
