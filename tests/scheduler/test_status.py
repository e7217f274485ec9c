from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from django.utils.html import strip_tags
from prometheus_client.parser import text_string_to_metric_families

from core import parts
from core.models import Pulse
from core.services import pulses, tokens
from profiling import stores
from scheduler import tasks
from scheduler.models import Pool, Wakeup
from tests.scheduler.builders import queue, submit
from tests.support.api import Api
from tests.support.service import free_port

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("home")]


@pytest.fixture(autouse=True)
def all_running(db):
    for name in (pulses.SCHEDULER, *(f"{role}@{pulses.host()}" for role in parts.DESCRIPTIONS)):
        pulses.beat(name)


def scrape(user):
    text = Api(tokens.issue(user=user, name="t", read_only=True)).get("/metrics").text
    samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return {
        " ".join([s.name.removeprefix("shunter_"), *s.labels.values()]): s.value for s in samples
    }


def test_a_worker_that_stops_shows_on_every_page_and_fails_its_health_check(owner, browse):
    assert browse(owner).get("/status/").context["headline"] == "Everything is running."
    call_command("alive", "cycles", "forecasts")

    a_minute_ago = timezone.now() - timedelta(minutes=1)
    Pulse.objects.filter(name__startswith="forecasts").update(last=a_minute_ago)
    assert browse(owner).get("/status/").context["headline"] == "Down: the forecasts worker."
    assert "has stopped: forecasts." in browse(owner).get("/datasets/").text
    assert (scrape(owner)["workers forecasts"], scrape(owner)["workers cycles"]) == (0, 1)

    pulses.beat("forecasts@elsewhere")
    assert "has stopped" not in browse(owner).get("/datasets/").text
    with pytest.raises(CommandError, match="from forecasts on this machine"):
        call_command("alive", "cycles", "forecasts")


def test_a_store_that_is_down_is_named_and_only_admins_see_its_address(
    settings, admin, owner, browse
):
    settings.INFLUXDB_URL = f"http://127.0.0.1:{free_port()}"
    stores.current.cache_clear()
    page = browse(admin).get("/status/")
    assert page.context["headline"] == "Down: the sample store."
    error = page.context["backends"][-1].error[:20]
    assert (error in page.text, error in browse(owner).get("/status/").text) == (True, False)
    assert (scrape(owner)["server_up samples"], scrape(owner)["server_up broker"]) == (0, 1)


def test_a_node_that_is_down_is_plain_wherever_it_matters(farm, node, lab, owner, browse):
    waiting, elsewhere = queue(farm, owner), queue(lab, owner)
    node.fall_silent()
    for path in ("/", "/jobs/", "/submit/", "/pools/farm/", waiting.get_absolute_url()):
        assert "the node n1 is down" in strip_tags(browse(owner).get(path).text), path
    for path in ("/pools/lab/", elsewhere.get_absolute_url()):
        assert "is down" not in browse(owner).get(path).text, path
    assert browse(owner).get("/status/").context["headline"] == "Down: 1 node."


def test_metrics_give_depth_by_reason_waits_and_cycle_time(lab, owner):
    submit(lab, owner, cpus=3, waited=timedelta(minutes=10))
    for _ in range(2):
        queue(lab, owner, cpus=2, waited=timedelta(minutes=5))
    queue(lab, owner, held=True)
    Wakeup.objects.create(pool=lab)
    tasks.cycle(lab.pk)

    found = scrape(owner)
    exact = {
        "queued_jobs lab resources": 2,
        "queued_jobs lab held": 1,
        "running_jobs lab": 1,
        "used_resources lab cpus": 3,
        "total_resources lab cpus": 4,
        "nodes lab up": 1,
        "cycle_seconds_count lab": 2,
        "scheduler_up": 1,
    }
    assert {name: found[name] for name in exact} == exact
    assert 300 <= found["longest_wait_seconds lab resources"] < 600
    assert 600 <= found["wait_seconds lab 0.5"] < 900
    assert found["cycle_seconds_sum lab"] == Pool.objects.get().cycle_total_s > 0
