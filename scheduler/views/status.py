from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from prometheus_client import exposition
from rest_framework.request import Request
from rest_framework.views import APIView

from core import parts
from core.api.views import AnyAccept
from scheduler.queries import load, status
from scheduler.queries.metrics import Metrics
from scheduler.views import sentences


def page(request: HttpRequest) -> HttpResponse:
    backends, workers = status.backends(), list(parts.status_by_role().values())
    loads = load.of_all_pools()
    context = {"backends": backends, "parts": workers, "loads": loads}
    nodes_down = load.count_down_nodes()
    headline = sentences.how_the_service_stands(backends, workers, loads, nodes_down)
    return render(request, "scheduler/status.html", context | {"headline": headline})


class Scrape(APIView):
    content_negotiation_class = AnyAccept
    schema = None

    def get(self, request: Request) -> HttpResponse:
        text = exposition.generate_latest(Metrics())
        return HttpResponse(text, exposition.CONTENT_TYPE_PLAIN_0_0_4)
