"""The WebSockets on which live pages and `shunter logs -f` hear of changes."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.views import APIView

from core.access import user_of
from core.feeds import Feed
from scheduler.api.authentication import ALSO_JOBS, require_own_pool
from scheduler.models import Job, Pool
from scheduler.queries import stamps
from scheduler.queries.access import require_manager


class PoolChanges(APIView):
    http_method_names = ["get"]
    schema = None
    feed = Feed(stamps.of_pools)

    def get(self, request: Request, name: str = "") -> HttpResponse:
        key = get_object_or_404(Pool, name=name).pk if name else stamps.EVERY_POOL
        return self.feed.serve(request, key)


class JobChanges(APIView):
    authentication_classes = ALSO_JOBS
    http_method_names = ["get"]
    schema = None
    feed = Feed(stamps.of_jobs)

    def get(self, request: Request, pk: int) -> HttpResponse:
        job = get_object_or_404(Job.objects.listed(), pk=pk)
        require_own_pool(request, job.pool_id)
        require_manager(user_of(request), job)
        return self.feed.serve(request, job.pk)
