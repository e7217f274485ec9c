"""Webhooks, through a real receiver and the reference verifier of Standard Webhooks."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
import standardwebhooks
from django.db import transaction
from django.utils import timezone

from notifications import tasks
from notifications.models import Delivery, EventType, Webhook
from notifications.services import outbox, sending, webhooks
from scheduler.models import Event, Job
from scheduler.services import cycles, jobs, nodes, pools
from tests.notifications.conftest import deliver
from tests.scheduler.builders import lease_pool, submit, time_passes
from tests.support.api import Api
from tests.support.receivers import webhook_receiver
from tests.support.waiting import until

pytestmark = pytest.mark.django_db


@pytest.fixture
def hook(admin, receiver):
    def make(*events, **fields):
        fields = {"url": receiver.url, "events": events or EventType.values} | fields
        return webhooks.create(by=admin, **fields)

    return make


def test_a_request_is_signed_and_tells_of_the_job(lab, admin, owner, receiver):
    made = Api(admin).post("webhooks/", {"url": receiver.url, "events": ["job.ended"]}).json()
    jobs.finish(job := submit(lab, owner, name="train"), by=owner, exit_code=3)
    deliver()

    [request] = receiver.requests
    told = standardwebhooks.Webhook(made["secret"]).verify(request.body, request.headers)
    assert (told["type"], told["data"]["pool"]) == ("job.ended", "lab")
    wanted = {"id": job.pk, "name": "train", "owner": "owner", "state": "failed", "exit_code": 3}
    assert wanted.items() <= told["data"]["job"].items()
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(made["secret"]).verify(request.body + b" ", request.headers)
    assert Api(admin).get(f"webhooks/{made['id']}/").json()["secret"] is None


def test_job_ended_comes_once_for_the_final_ending(farm, node, owner, hook, receiver):
    hook("job.started", "job.ended", "job.failed", "job.requeued", "node.down", "node.up")
    node.start(job := submit(farm, owner, retries=1, retry_on=["failed"]))
    node.fall_silent()
    node.sync(node.runs(job))
    node.sync(node.ended(job, "failed", 1))
    Job.objects.update(not_before=None)
    cycles.run(farm.pk)
    node.sync(node.ended(job))
    deliver()
    deliver()
    assert job.events.filter(kind="ended").count() == 3
    assert receiver.types == [
        *("job.started", "node.down", "node.up", "job.requeued", "job.started", "job.ended")
    ]
    assert receiver.requests[-1].json["data"]["job"]["state"] == "succeeded"


def test_a_preemption_has_a_type_of_its_own(farm, node, admin, owner, hook, receiver):
    hook("job.preempted", "job.ended")
    pools.change(farm, by=admin, preemption=True)
    node.start(job := submit(farm, owner, cpus=2, preemptible=True))
    time_passes(hours=1)
    submit(farm, admin, cpus=2, priority=5)
    node.sync(node.ended(job, "cancelled", None))
    deliver()
    assert receiver.types == ["job.preempted"]


def test_it_is_told_only_of_its_pool_and_nothing_from_before(lab, admin, owner, hook, receiver):
    submit(lab, owner)
    hook(pool=lab)
    submit(lease_pool(admin, "other", "m1", cpus=1), owner)
    nodes.drain(lab.nodes.get(), by=admin, reason="A fan")
    deliver()
    assert receiver.types == ["node.drained"]


@pytest.mark.parametrize("format_", ["plain", "slack"])
@pytest.mark.parametrize("private", [False, True])
def test_it_carries_no_secret(farm, node, admin, owner, hook, receiver, private, format_):
    pools.change(farm, by=admin, private=private)
    hook(format=format_)
    secrets = {"command": "hush", "env": {"A": "hush"}, "workdir": "/hush"}
    job = submit(farm, owner, name="train", **secrets)
    node.sync(node.ended(job, "failed", 1, b"hush", detail="hush"))
    deliver()
    sent = b"".join(each.body for each in receiver.requests)
    assert (b"failed" in sent.lower(), b"hush" in sent, b"train" in sent) == (
        True,
        False,
        not private,
    )
    assert not (private and b'"owner",' in sent.replace(b'"owner":', b""))


def test_a_name_stays_text_in_a_chat(lab, owner, hook, receiver):
    hook("job.ended", format="slack")
    jobs.finish(submit(lab, owner), by=owner)
    Job.objects.update(name="`<!channel>\n@all [a](b) &")
    deliver()
    before, code, link = receiver.requests[0].json["text"].split("`")
    assert (before, link.strip().startswith("http")) == ("", True)
    assert "'&lt;!channel&gt; @all [a](b) &amp; in lab" in code


def test_a_change_that_is_rolled_back_is_never_told(lab, owner, hook, receiver):
    hook()
    with transaction.atomic():
        submit(lab, owner)
        transaction.set_rollback(True)
    deliver()
    assert receiver.requests == []


def test_events_that_are_announced_twice_are_sent_once(lab, owner, hook, receiver):
    hook("job.started")
    submit(lab, owner)
    outbox.announce()
    Event.objects.update(to_announce=True)
    deliver()
    assert receiver.types == ["job.started"]


@pytest.mark.parametrize("status", [500, 302])
def test_retries_keep_the_id_back_off_and_give_up_visibly(admin, browse, hook, receiver, status):
    webhook, receiver.status, delays = hook(), status, []
    Api(admin).post(f"webhooks/{webhook.pk}/test/")
    while Delivery.objects.pending().update(next_try_at=timezone.now()):
        deliver()
        delays.append((Delivery.objects.get().next_try_at - timezone.now()).total_seconds())
    assert 0 < delays[0] < 10
    assert delays[:-1] == sorted(delays[:-1])
    assert len({(each.path, each.headers["webhook-id"]) for each in receiver.requests}) == 1
    [shown] = Api(admin).get(f"webhooks/{webhook.pk}/deliveries/").json()["results"]
    assert (shown["state"], shown["error"]) == ("failed", f"It answered {status}.")
    assert shown["tries"] == len(receiver.requests) == 8
    assert "Given up" in browse(admin).get(webhook.get_absolute_url()).text

    receiver.status = 200
    browse(admin).post(f"/deliveries/{shown['id']}/send-again/")
    deliver()
    assert "It took its last message" in browse(admin).get(webhook.get_absolute_url()).text


def test_a_row_that_cannot_be_written_keeps_no_other_waiting(admin, hook, receiver, monkeypatch):
    broken, sound = (webhooks.send_test(webhook, by=admin) for webhook in [hook()] * 2)
    send = sending.transports.send
    monkeypatch.setattr(sending.transports, "send", lambda d: 1 / 0 if d == broken else send(d))
    deliver()
    assert Delivery.objects.get(state="sent") == sound
    assert "ZeroDivisionError" in Delivery.objects.pending().get().error


@pytest.mark.django_db(transaction=True)
def test_a_receiver_that_hangs_holds_up_no_other(lab, owner, hook, receiver):
    with webhook_receiver() as hanging:
        hanging.answers.clear()
        hook("job.submitted", url=hanging.url)
        hook("job.submitted")
        for _ in range(3):
            submit(lab, owner)
        tasks.deliver()
        until(lambda: len(receiver.requests) == 3 and hanging.requests)
        assert len(hanging.requests) == 1
        hanging.answers.set()
        for thread in sending._senders.values():
            thread.join()
    assert set(Delivery.objects.values_list("state", "tries")) == {("sent", 1)}


def test_old_deliveries_are_given_up_and_later_deleted(admin, hook):
    webhooks.send_test(hook(), by=admin)
    Delivery.objects.update(next_try_at=timezone.now() - timedelta(days=3))
    tasks.tidy()
    assert Delivery.objects.get().state == "failed"
    Delivery.objects.update(created_at=timezone.now() - timedelta(days=31))
    tasks.tidy()
    assert not Delivery.objects.exists()


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": "ftp://a/b"},
        {"url": "http://"},
        {"events": []},
        {"events": ["job.x"]},
        {"pool": "x"},
    ],
    ids=str,
)
def test_a_bad_webhook_is_refused_by_its_field(admin, wrong):
    answer = Api(admin).post("webhooks/", {"url": "http://a/", "events": ["job.ended"]} | wrong)
    assert (answer.status_code, answer.json().keys()) == (400, wrong.keys())


def test_the_form_shows_the_secret_once(admin, browse):
    form = {"url": "http://chat:8065/hooks/a", "format": "slack", "events": ["node.down"]}
    page = browse(admin).post("/webhooks/new/", form).text
    webhook = Webhook.objects.get()
    assert webhook.secret in page
    assert webhook.secret not in browse(admin).get(webhook.get_absolute_url()).text


def test_a_health_checks_output_stays_here(node, hook, receiver):
    hook("node.drained")
    node.sync(health_fault="The check printed: hush")
    deliver()
    assert (receiver.types, b"hush" in receiver.requests[0].body) == (["node.drained"], False)


def test_a_chat_hears_once_of_a_failure_and_in_a_private_pool_too(lab, admin, hook, receiver):
    pools.change(lab, by=admin, private=True)
    hook("job.ended", "job.failed", format="slack")
    jobs.finish(submit(lab, admin), by=admin, exit_code=1)
    deliver()
    [request] = receiver.requests
    assert "Ended: failed" in request.json["text"]


def test_a_receiver_that_asks_for_a_pause_gets_it(admin, hook, receiver, monkeypatch):
    receiver.status, pauses = 429, []
    monkeypatch.setattr(sending, "time", SimpleNamespace(sleep=pauses.append))
    webhooks.send_test(hook(), by=admin)
    deliver()
    assert pauses == [7]
