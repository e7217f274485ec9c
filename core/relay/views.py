import os
import socket

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from websockets.datastructures import Headers
from websockets.http11 import Request
from websockets.server import ServerProtocol

from core.relay import ends, tickets


@csrf_exempt
@login_not_required
def connect(request: HttpRequest) -> HttpResponse:
    """Upgrade to a WebSocket, and carry its bytes to and from the channel's other end."""
    ticket = tickets.read(request.headers.get("Authorization", "").removeprefix("Bearer "))
    if ticket is None:
        return _refusal(401, "This is no ticket, or it has expired.")
    wanted = [(k, v) for k, v in request.headers.items() if v.isascii() and v.isprintable()]
    accepted = ServerProtocol().accept(Request(request.path, Headers(wanted)))
    if request.method != "GET" or accepted.status_code != 101:
        return _refusal(426, "This takes a WebSocket. A proxy must pass on the Upgrade header.")
    if (connection := request.META.get("gunicorn.socket")) is None:
        return _refusal(409, "Only Shunter's own web server can relay.")
    if ends.are_too_many():
        return _refusal(429, "The server relays as many channels as it can.")
    if not ends.use_up(ticket):
        return _refusal(401, "This ticket has been used.")
    ends.start(_take_over(connection), accepted.serialize(), ticket)
    return HttpResponse(headers={"Connection": "close"})  # Nobody gets this.


def _take_over(connection: socket.socket) -> socket.socket:
    """Return the connection, and leave gunicorn one in its place whose caller has hung up."""
    ours, (stand_in, hung_up) = connection.dup(), socket.socketpair()
    with stand_in, hung_up:
        os.dup2(stand_in.fileno(), connection.fileno(), inheritable=False)
    return ours


def _refusal(status: int, detail: str) -> JsonResponse:
    return JsonResponse({"detail": detail}, status=status)
