"""`/write`, an endpoint that is compatible with InfluxDB 1.x's."""

import base64
import gzip
import io
import time
import zlib
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.csrf import csrf_exempt

from core.outages import RETRY_AFTER_S
from profiling import stores
from profiling.series import exports, lines
from profiling.services import intake, writers

FAULTS_SHOWN = 10


class WriteRefused(Exception):
    """An error response in InfluxDB's format."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status

    def response(self) -> HttpResponse:
        in_one_line = str(self).encode("unicode_escape").decode()[:1000]
        headers = {"X-Influxdb-Error": in_one_line}
        if self.status == 401:
            headers["WWW-Authenticate"] = 'Basic realm="Shunter"'
        if self.status == 503:
            headers["Retry-After"] = str(RETRY_AFTER_S)
        return JsonResponse({"error": str(self)}, status=self.status, headers=headers)


@method_decorator([csrf_exempt, login_not_required], name="dispatch")
class Write(View):
    def writer_with(self, secret: str) -> writers.SampleWriter | None:
        """Return the writer that a token stands for. The scheduler's subclass adds nodes."""
        return writers.with_secret(secret)

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        writer = None
        try:
            if not (writer := self.writer_with(_secret(request))):
                raise WriteRefused(401, "authorization failed: give a token as the password")
            if request.method != "POST":
                raise WriteRefused(405, "use POST")
            _raise_for_dropped_lines(intake.store(_parsed(request, writer), writer))
        except WriteRefused as refusal:
            if isinstance(writer, writers.ClusterWriter):
                writers.note_refusal(writer, str(refusal))
            return refusal.response()
        except PermissionDenied as error:
            return WriteRefused(403, str(error)).response()
        except stores.Unavailable as error:
            return WriteRefused(503, str(error)).response()
        return HttpResponse(status=204)


def _secret(request: HttpRequest) -> str:
    """Find the token in Basic or Bearer authentication, or in the parameter `p`."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            credentials = base64.b64decode(credentials).decode()
    return credentials.rpartition(":")[2].strip() or request.GET.get("p", "")


def _parsed(request: HttpRequest, writer: writers.SampleWriter) -> lines.ParsedLines:
    precision = request.GET.get("precision") or "ns"
    if precision not in lines.SECONDS_IN:
        raise WriteRefused(400, f"precision must be one of {', '.join(lines.SECONDS_IN)}")
    try:
        numbered = enumerate(exports.decode(_body(request)).split("\n"), 1)
    except exports.Unreadable as error:
        raise WriteRefused(400, str(error)) from None
    cluster = request.GET.get("db") or writer.default_cluster
    return lines.parse(
        numbered,
        cluster=cluster,
        precision=precision,
        now=int(time.time()),
        kept_from=intake.kept_from(),
    )


def _body(request: HttpRequest) -> bytes:
    encoding, limit_mb = request.headers.get("Content-Encoding", ""), settings.SHUNTER_MAX_BODY_MB
    if encoding.lower() in ("", "identity"):
        return request.body
    if encoding.lower() != "gzip":
        raise WriteRefused(415, "Content-Encoding must be gzip, or absent")
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(request.body)).read((limit_mb << 20) + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise WriteRefused(400, "the body is not gzip, or is cut short") from None
    if len(body) > limit_mb << 20:
        raise WriteRefused(413, f"after gzip, the body is over the limit of {limit_mb} MB")
    return body


def _raise_for_dropped_lines(result: intake.WriteResult) -> None:
    if not result.dropped:
        return
    causes = "\n".join(map(str, sorted(result.faults)[:FAULTS_SHOWN]))
    if result.kept:
        raise WriteRefused(400, f"partial write: {causes} dropped={result.dropped}")
    raise WriteRefused(403 if result.forbidden else 400, f"{causes} dropped={result.dropped}")
