"""A page of jobs. One with large scripts is streamed, since it could run to gigabytes."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import prefetch_related_objects
from django.http import HttpResponseBase, StreamingHttpResponse
from rest_framework.generics import GenericAPIView
from rest_framework.renderers import JSONRenderer

from core.batches import batches
from scheduler.models import Job

JOBS_AT_ONCE = 20


def respond(view: GenericAPIView[Job], page: Sequence[Job]) -> HttpResponseBase:
    if not any(job.script_id for job in page):
        return view.get_paginated_response(view.get_serializer(page, many=True).data)
    return StreamingHttpResponse(_pieces(view, view.get_serializer(), page), "application/json")


def _pieces(view: GenericAPIView[Job], serializer: Any, page: Sequence[Job]) -> Iterator[bytes]:
    render = JSONRenderer().render
    yield render(view.get_paginated_response([]).data).removesuffix(b"]}")
    for some in batches(page, JOBS_AT_ONCE):
        prefetch_related_objects(some, "script")
        for job in some:
            yield b"," * (job is not page[0]) + render(serializer.to_representation(job))
            job.script = None  # Or the page would hold on to them all.
    yield b"]}"
