"""The timeouts of a node's reports, on a clock that the test moves."""

import itertools

import pytest

from shunter.node import timeouts


class Link:
    def __init__(self):
        self.now = 0

    def reply_after(self, seconds, heartbeat_timeout_s=60):
        sent_at, self.now = self.now, self.now + seconds
        self.timeouts.record_reply(sent_at, heartbeat_timeout_s)
        return seconds <= self.timeouts.reply_lifetime_s()

    def time_out(self):
        self.now += self.timeouts.request_timeout_s() + 1  # The worker pauses for up to 1 s.


@pytest.fixture
def link(monkeypatch):
    link = Link()
    monkeypatch.setattr(timeouts, "now", lambda: link.now)
    link.timeouts = timeouts.SyncTimeouts()
    return link


@pytest.mark.parametrize(("timeout_s", "hang_s"), [(60, 40), (None, 40), (20, 10), (600, 500)])
def test_a_hang_well_under_the_heartbeat_timeout_ends_with_a_report_in_time(
    link, timeout_s, hang_s
):
    for pause_s, seconds in itertools.product(range(6), range(1, hang_s + 1)):
        link.reply_after(0.1, timeout_s)
        heard_at, link.now = link.now, link.now + pause_s
        while link.now < heard_at + pause_s + seconds:
            link.time_out()
        assert link.now - heard_at < (timeout_s or 60)


def test_a_server_that_becomes_slower_than_the_first_timeout_is_waited_for_in_the_end(link):
    link.reply_after(0.1, heartbeat_timeout_s=4)
    for _ in range(12):
        link.time_out()
    assert link.timeouts.request_timeout_s() == 30


def test_late_replies_launch_only_once_the_link_has_stayed_slow(link):
    delays = [0.1, 20, 20, 0.1, 20, 20, 20, 20, 0.1, 3]
    launched = [index for index, seconds in enumerate(delays) if link.reply_after(seconds)]
    assert launched == [0, 3, 6, 7, 8]


def test_a_reply_older_than_the_heartbeat_timeout_never_launches(link):
    assert not any(link.reply_after(61) for _ in range(10))
