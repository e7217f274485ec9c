from django.core.wsgi import get_wsgi_application

application = get_wsgi_application()

from core.services import pulses  # noqa: E402  Models load only once Django is set up.

pulses.keep_beating(pulses.beat_for_the_web)
