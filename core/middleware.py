from collections.abc import Callable
from typing import Any, TypeVar

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.db import DataError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRefresh

View = TypeVar("View", bound=Callable[..., HttpResponse])


def takes_uploads(view: View) -> View:
    """Give a view the larger body limit for uploads. An API view sets this on its class."""
    view.takes_uploads = True  # type: ignore[attr-defined]
    return view


class ContentSecurityPolicy(MiddlewareMixin):
    """Allows only our own scripts. Inline styles are allowed, for Plotly and the API browser."""

    POLICY = (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    )

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        response.headers.setdefault("Content-Security-Policy", self.POLICY)
        return response


class LimitBody(MiddlewareMixin):
    """Refuses a large body before any of it is read."""

    def process_view(self, request: HttpRequest, view: Any, *_: Any) -> HttpResponse | None:
        length, limit_mb = request.headers.get("Content-Length", ""), settings.SHUNTER_MAX_BODY_MB
        is_upload = request.content_type == "multipart/form-data"
        if is_upload and getattr(getattr(view, "cls", view), "takes_uploads", False):
            limit_mb = settings.SHUNTER_MAX_UPLOAD_MB
        if length.isdecimal() and int(length) > limit_mb << 20:
            detail = f"The request's body is over the limit of {limit_mb} MB."
            return JsonResponse({"detail": detail}, status=413)
        if not length and "chunked" in request.headers.get("Transfer-Encoding", ""):
            # Django would read such a body as empty.
            return JsonResponse({"detail": "Send a Content-Length with the body."}, status=411)
        return None


class RejectUnstorableValues(MiddlewareMixin):
    """Answers 400 for values that the database cannot hold, which admin URLs pass unchecked."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, OverflowError) and "SQLite INTEGER" in str(error):
            return JsonResponse({"detail": "A number in the request is too large."}, status=400)
        if isinstance(error, DataError) and "NUL" in str(error):
            return JsonResponse({"detail": "The request has a NUL character."}, status=400)
        return None


class SignInRequired(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        if not (htmx := getattr(request, "htmx", None)):
            return super().handle_no_permission(request, view_func)
        # A live page would otherwise go stale without a word. A form must not be loaded again.
        if htmx.trigger == "poller" or (request.method == "GET" and not htmx.target):
            return HttpResponseClientRefresh()
        return render(request, "core/signed_out.html")
