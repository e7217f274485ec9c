from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, JsonResponse
from django_htmx.http import HttpResponseClientRefresh

Handler = Callable[[HttpRequest], HttpResponse]


def limit_body(get_response: Handler) -> Handler:
    """Refuse a large body before any of it is read."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length, limit_mb = request.headers.get("Content-Length", ""), settings.SHUNTER_MAX_BODY_MB
        if length.isdecimal() and int(length) > limit_mb << 20:
            detail = f"The request's body is over the limit of {limit_mb} MB."
            return JsonResponse({"detail": detail}, status=413)
        if not length and "chunked" in request.headers.get("Transfer-Encoding", ""):
            # Django would read such a body as empty.
            return JsonResponse({"detail": "Send a Content-Length with the body."}, status=411)
        return get_response(request)

    return middleware


class SignInRequired(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        # A live page whose session has ended would otherwise go stale without a word.
        if getattr(request, "htmx", False):
            return HttpResponseClientRefresh()
        return super().handle_no_permission(request, view_func)
