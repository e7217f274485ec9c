"""Mail about jobs, through a real SMTP server."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from notifications import triggers
from notifications.models import Delivery
from notifications.services import preferences
from profiling.models import ProfileRun
from scheduler.models import Job, UnixAccount
from scheduler.services import cycles, jobs, pools, profiles
from tests.notifications.conftest import deliver
from tests.scheduler.builders import FakeNode, fresh, queue, submit, time_passes
from tests.scheduler.slurm import recorded
from tests.scheduler.test_node_map import sample
from tests.support.api import Api

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("home")]


def subjects(inbox):
    deliver()
    deliver()  # Nothing may come twice.
    return inbox.subjects


def test_a_failure_has_its_cause_last_lines_advice_and_link(farm, node, owner, inbox):
    job = submit(farm, owner, name="train", memory_mb=100)
    output = b"".join(b"\x1b[31mline %d\x1b[0m\n" % number for number in range(50))
    node.sync(node.ended(job, "out_of_memory", None, output))
    [advice] = profiles.of(job).advice

    assert subjects(inbox) == [f"Job {job.pk} (train) has ended: out of memory"]
    [mail] = inbox.messages
    text = mail.get_content()
    assert (mail.recipients, mail.get_content_type()) == (["owner@shunter.test"], "text/plain")
    assert ("    line 49" in text, "line 29" in text, "\x1b" in text) == (True, False, False)
    assert advice.message in text
    assert f"http://shunter.test/jobs/{job.pk}/" in text


def test_by_default_only_trouble_is_told(lab, owner, inbox):
    jobs.finish(submit(lab, owner), by=owner)
    jobs.cancel(submit(lab, owner), by=owner)
    too_large = submit(lab, owner, cpus=5)
    assert subjects(inbox) == [f"Job {too_large.pk} can never start"]
    assert fresh(too_large).reason.message in inbox.messages[0].get_content()


def test_the_page_chooses_and_a_jobs_own_type_wins(lab, owner, browse, inbox):
    browse(owner).post("/notifications/", {"mail_types": ["END"]})
    assert Api(owner).get("me/mail/").json() == {"mail_types": ["END"]}
    plain, quiet, own = (submit(lab, owner, mail_type=each) for each in ("", "NONE", "begin"))
    for job in (plain, quiet, own):
        jobs.finish(job, by=owner)
    assert subjects(inbox) == [f"Job {own.pk} has started", f"Job {plain.pk} has ended: succeeded"]
    assert "has ended: succeeded" in browse(owner).get("/notifications/").text


def test_a_try_that_is_retried_is_no_failure_yet(farm, node, owner, inbox):
    job = submit(farm, owner, retries=1)
    node.sync(node.ended(job, "failed", 1))
    assert subjects(inbox) == []
    Job.objects.update(not_before=None)
    cycles.run(farm.pk)
    node.sync(node.ended(job, "failed", 1))
    assert subjects(inbox) == [f"Job {job.pk} has ended: failed"]


def test_a_preemption_is_told(farm, node, admin, owner, inbox):
    pools.change(farm, by=admin, preemption=True)
    node.start(job := submit(farm, owner, cpus=2, preemptible=True, mail_type="REQUEUE"))
    time_passes(hours=1)
    submit(farm, admin, cpus=2, priority=5)
    node.sync(node.ended(job, "cancelled", None))
    assert subjects(inbox) == [f"Job {job.pk} was preempted"]


def test_the_limit_is_warned_of_once_and_again_if_it_is_raised(lab, admin, owner, inbox):
    job = submit(lab, owner, time_limit_s=3600, mail_type="TIME_LIMIT_90")
    time_passes(minutes=53)
    assert subjects(inbox) == []
    time_passes(minutes=2)
    assert subjects(inbox) == [f"Job {job.pk} has used 90% of its limit of 1 h"]
    jobs.change(fresh(job), by=admin, time_limit_s=7200)
    time_passes(hours=1)
    assert subjects(inbox)[1:] == [f"Job {job.pk} has used 90% of its limit of 2 h"]


def test_idle_gpus_are_told_but_not_busy_or_unmeasured_ones(farm, owner, inbox):
    preferences.put(owner, mail_types=["IDLE_GPU"])
    FakeNode(farm, "g1", cpus=4, gpus=3)
    idle, busy, unmeasured = (submit(farm, owner, gpus=1) for _ in range(3))
    time_passes(hours=1)
    ProfileRun.objects.update(started_at=F("started_at") - timedelta(hours=1))
    for job, percent in ((idle, 0), (busy, 90), (unmeasured, None)):
        sample(job, (15, 0), percent)
    assert subjects(inbox) == [f"Job {idle.pk} leaves its GPUs idle"]


def test_an_array_sends_one_message_once_all_have_ended(farm, node, owner, inbox):
    array = submit(farm, owner, array="0-1", name="sweep").array
    first, second = array.jobs.order_by("pk")
    node.sync(node.ended(first, "failed", 1, b"oops\n"))
    assert subjects(inbox) == []
    node.sync(node.ended(second))
    assert subjects(inbox) == [f"Array {array.pk} (sweep) has ended: 1 failed, 1 succeeded"]
    assert "    oops" in inbox.messages[0].get_content()


@pytest.mark.parametrize(("mail_type", "count"), [("ALL", 1), ("ALL,ARRAY_TASKS", 3)])
def test_an_array_that_cannot_start_says_so_once(lab, owner, inbox, mail_type, count):
    submit(lab, owner, array="1-3", cpus=5, mail_type=mail_type)
    assert len(subjects(inbox)) == count


def test_a_name_with_newlines_or_markup_stays_text(lab, owner, inbox):
    job = submit(lab, owner)
    name = "<b>x</b>\r\nBcc: other@shunter.test\n\n.\né"  # As Slurm would let through.
    Job.objects.update(name=name)
    jobs.finish(job, by=owner, exit_code=1)
    [subject], [mail] = subjects(inbox), inbox.messages
    assert subject == f"Job {job.pk} (<b>x</b> Bcc: other@shunter.test . é) has ended: failed"
    assert (mail.recipients, mail["Bcc"], mail.is_multipart()) == ([owner.email], None, False)


def test_mail_goes_only_to_the_owners_own_address(farm, node, owner, inbox):
    script = "#!/bin/sh\n#SBATCH --mail-type=END,STAGE_OUT --mail-user=other@shunter.test\ntrue"
    job = Api(owner).post("jobs/", {"pool": "farm", "command": script, "sbatch": {}}).json()
    assert job["mail_type"] == "END"
    assert [("STAGE_OUT" in each, "own address" in each) for each in job["warnings"]] == [
        (True, False),
        (False, True),
    ]
    cycles.run(farm.pk)
    node.sync(node.ended(job["id"]))
    deliver()
    assert [mail.recipients for mail in inbox.messages] == [[owner.email]]


@pytest.mark.parametrize(("url", "words"), [("", "EMAIL_URL"), ("smtp://x", "an address")])
def test_mail_that_cannot_come_is_warned_of(lab, outsider, settings, url, words):
    settings.EMAIL_URL = url
    [warning] = Api(outsider).post("jobs/", {"pool": "lab", "mail_type": "END"}).json()["warnings"]
    assert words in warning


def test_an_unknown_mail_type_is_refused(lab, owner):
    answer = Api(owner).post("jobs/", {"pool": "lab", "mail_type": "ENDED"})
    assert (answer.status_code, "'ENDED' is none of" in answer.text) == (400, True)


def test_a_refused_mail_is_shown_and_comes_later_under_the_same_id(
    lab, admin, owner, browse, inbox
):
    inbox.refusal = "451 Try again later"
    queue(lab, owner, cpus=5)
    cycles.run(lab.pk)
    assert subjects(inbox) == []
    assert "Try again later" in browse(admin).get("/webhooks/").text

    inbox.refusal = ""
    Delivery.objects.update(next_try_at=timezone.now())
    assert len(subjects(inbox)) == 1
    assert str(Delivery.objects.get().message_id) in inbox.messages[0]["Message-ID"]


def test_the_lines_are_those_of_the_node_that_failed(farm, node, owner, inbox):
    other, job = FakeNode(farm, "n2"), submit(farm, owner, nodes=2)
    other.start(job)
    node.sync(node.ended(job, "failed", 1, b"Traceback\n"))
    other.sync(other.ended(job, "cancelled", None, b"fine\n" * 30))
    deliver()
    assert "    Traceback" in inbox.messages[0].get_content()


def test_an_array_that_is_run_again_ends_again(lab, owner, inbox):
    array = submit(lab, owner, array="0-1").array
    for _ in range(2):
        for job in array.jobs.running():
            jobs.finish(job, by=owner, exit_code=1)
        deliver()
        Api(owner).post(f"arrays/{array.pk}/resubmit/")
        cycles.run(lab.pk)
    assert inbox.subjects == [f"Array {array.pk} has ended: 2 failed"] * 2


def test_a_flood_becomes_a_digest_that_names_every_job(lab, owner, inbox, monkeypatch):
    monkeypatch.setattr("notifications.services.outbox.MAX_MAILS_AT_ONCE", 2)
    stuck = [submit(lab, owner, cpus=5) for _ in range(3)]
    assert subjects(inbox) == ["3 messages about your jobs came at once"]
    assert all(f"/jobs/{job.pk}/" in inbox.messages[0].get_content() for job in stuck)


def test_a_pool_that_has_no_nodes_yet_is_no_cause_for_mail(farm, owner, inbox):
    assert submit(farm, owner).reason.code == "never_fits"
    assert subjects(inbox) == []


def test_a_mail_that_comes_late_says_what_has_changed(lab, owner, inbox):
    jobs.finish(submit(lab, owner, mail_type="BEGIN"), by=owner)
    deliver()
    assert "Its state is now: succeeded." in inbox.messages[0].get_content()


def test_a_job_submitted_straight_to_slurm_mails_only_those_who_chose(admin, owner, inbox):
    UnixAccount.objects.create(user=owner, name="alice")
    recorded.poll(recorded.recorded_cluster(admin), recorded.entries())
    job = Job.objects.filter(owner=owner).first()
    assert triggers.wanted(job) == set()
    preferences.put(owner, mail_types=["FAIL"])
    assert triggers.wanted(fresh(job)) == {"FAIL"}
