from functools import partial

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from core import sockets
from core.relay import ends, tickets

_ends = sockets.Sockets(limit=200)


@csrf_exempt
@login_not_required
def connect(request: HttpRequest) -> HttpResponse:
    """Upgrade to a WebSocket, and carry its bytes to and from the channel's other end."""
    ticket = tickets.read(request.headers.get("Authorization", "").removeprefix("Bearer "))
    if ticket is None:
        return sockets.refusal(401, "This is no ticket, or it has expired.")
    if refusal := _ends.check(request):
        return refusal
    if not ends.use_up(ticket):
        return sockets.refusal(401, "This ticket has been used.")
    return _ends.serve(request, partial(ends.relay, ticket))
