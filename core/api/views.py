from collections.abc import Callable
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.core import exceptions as django_errors
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions, negotiation, permissions, serializers, status, views
from rest_framework.request import Request
from rest_framework.response import Response

from core.access import is_admin, user_of
from core.errors import Conflict, ItemErrors

METHODS = ["get", "post", "patch", "delete", "head", "options"]
REFUSALS = {
    "400": "Bad input, as messages by field, or by index and field. Nothing was stored.",
    "4XX": "401: no valid token. 403: not yours to do. 404: there is no such thing. "
    "409: it is in no state for that. 413: the body is over the limit.",
    "503": "The database is busy or cannot be reached. Try again after `Retry-After` seconds.",
}


class AnyAccept(negotiation.DefaultContentNegotiation):
    """Ignores the Accept header, for a view that builds its own response."""

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class AdminsWrite(permissions.IsAuthenticated):
    message = "Only an admin may do that."

    def has_permission(self, request: Request, view: views.APIView) -> bool:
        reads = request.method in permissions.SAFE_METHODS
        return super().has_permission(request, view) and (reads or is_admin(user_of(request)))


class AdminsOnly(permissions.IsAuthenticated):
    message = AdminsWrite.message

    def has_permission(self, request: Request, view: views.APIView) -> bool:
        return super().has_permission(request, view) and is_admin(user_of(request))


def start_run(serializer: Any, service: Callable[..., object], request: Request) -> Response:
    """Start a background run with the serializer's input, and answer 202 with that run."""
    serializer.is_valid(raise_exception=True)
    serializer.instance = service(by=user_of(request), **serializer.validated_data)
    return Response(serializer.data, status.HTTP_202_ACCEPTED)


def exception_handler(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, Conflict):
        return Response({"detail": str(error)}, status.HTTP_409_CONFLICT)
    if isinstance(error, ItemErrors) and isinstance(context["request"].data, list):
        items = {str(n): {f: [e] for f, e in item.items()} for n, item in error.items.items()}
        return Response(items, status.HTTP_400_BAD_REQUEST)
    if isinstance(error, django_errors.ValidationError):
        error = exceptions.ValidationError(serializers.as_serializer_error(error))
    return views.exception_handler(error, context)


def document_refusals(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Add the error responses to each operation of the OpenAPI document."""
    detail = {"type": "object", "properties": {"detail": {"type": "string"}}}
    with_detail = detail | {"required": ["detail"]}
    schemas = {"400": {"type": "object"}, "4XX": with_detail, "503": with_detail}
    for operation in (each for path in result["paths"].values() for each in path.values()):
        for code, description in REFUSALS.items():
            content = {"application/json": {"schema": schemas[code]}}
            operation["responses"][code] = {"description": description, "content": content}
    return result


@csrf_exempt
@login_not_required
def no_such_route(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"detail": "There is no such route. See /api/docs/."}, status=404)
