import gc

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

application = get_wsgi_application()

from core.services import pulses  # noqa: E402  Models load only once Django is set up.

get_resolver().check()  # Imports every view now, not during the first request.
gc.freeze()  # Or each full collection would walk all of Django again.
pulses.keep_beating(pulses.WEB)
