from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from core.models import Pulse
from core.services import pulses

pytestmark = pytest.mark.django_db


def pulse(name, since_s, last_s):
    since, last = (timezone.now() - timedelta(seconds=ago) for ago in (since_s, last_s))
    return Pulse.objects.create(name=name, since=since, last=last)


@pytest.mark.parametrize(
    ("last_s", "reset", "counts"), [(1, False, True), (9, False, False), (1, True, False)]
)
def test_a_break_or_a_restart_gives_everyone_a_fresh_timeout(last_s, reset, counts):
    pulse(pulses.WEB, 1000, last_s)
    pulses.beat(pulses.WEB, reset=reset)
    assert (pulses.silence_cutoff(60) is not None) == counts


def test_a_host_whose_clock_is_behind_does_not_turn_the_pulse_back():
    ahead = pulse(pulses.WEB, 1000, -5).last
    pulses.beat(pulses.WEB)
    assert Pulse.objects.get().last == ahead


def test_the_web_servers_processes_share_one_beat_but_a_new_one_always_beats(monkeypatch):
    monkeypatch.setattr(pulses.time, "monotonic", lambda: now_s)
    monkeypatch.setattr(pulses, "_web_beat_at", SimpleNamespace(value=0))
    beats = []
    for now_s, reset in ((10, False), (10.2, False), (10.3, True), (10.7, False), (11, False)):
        pulses.beat_for_the_web(reset=reset)
        beats += [now_s] * Pulse.objects.all().delete()[0]
    assert beats == [10, 10.3, 11]


def test_silence_stops_counting_while_the_web_server_is_down():
    stopped = pulse(pulses.WEB, 1000, 500).last
    assert pulses.silence_cutoff(60) == stopped - timedelta(seconds=60)


def test_a_stopped_scheduler_fails_the_health_check_and_shows_on_pages(owner, browse):
    client = browse(owner)
    pulse(pulses.SCHEDULER, 1000, 100)
    assert client.get("/healthz").status_code == 503
    assert "The scheduler is not running" in client.get("/").text
    pulses.beat(pulses.SCHEDULER)
    assert client.get("/healthz").status_code == 200
    assert "The scheduler is not running" not in client.get("/").text
