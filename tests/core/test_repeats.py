"""A form acts once, and an API call hears of whatever it gave in vain."""

import re

import pytest

from core.models import Token
from profiling.models import WriteToken
from scheduler.models import Job
from scheduler.services import jobs
from tests.scheduler.builders import FakeNode, queue, worker_pool
from tests.support.api import Api

pytestmark = pytest.mark.django_db
JOB = {"pool": "farm", "command": "true", "nodes": 1, "cpus": 1, "gpus": 0, "priority": 0}


@pytest.fixture
def farm(admin):
    return worker_pool(admin, "farm")


@pytest.fixture
def form_of(browse, admin):
    """Opens a page, and returns a function that presses one of its buttons."""

    def form_of(page):
        token = re.search('name="csrfmiddlewaretoken" value="(.*?)"', client.get(page).text)[1]
        return lambda url, **fields: client.post(
            url, fields | {"csrfmiddlewaretoken": token}, headers={"Referer": page}, follow=True
        )

    client = browse(admin)
    return form_of


def test_a_form_that_is_sent_twice_makes_one_job_and_leads_to_it(farm, form_of):
    press = form_of("/submit/")
    first, second = press("/submit/", **JOB), press("/submit/", **JOB)
    assert (
        first.redirect_chain
        == second.redirect_chain
        == [(Job.objects.get().get_absolute_url(), 302)]
    )
    assert "not done a second time" in second.text

    form_of("/submit/")("/submit/", **JOB)
    press("/submit/", **JOB | {"name": "after going back"})
    assert Job.objects.count() == 3


def test_a_refused_form_can_be_sent_again(admin, form_of):
    press = form_of("/submit/")
    assert "valid choice" in press("/submit/", **JOB).text
    worker_pool(admin, "farm")
    press("/submit/", **JOB)
    assert Job.objects.count() == 1


def test_resubmit_twice_makes_one_copy(farm, admin, form_of):
    jobs.cancel(job := queue(farm, admin), by=admin)
    press = form_of(job.get_absolute_url())
    for _ in range(2):
        press(f"/jobs/{job.pk}/resubmit/")
    assert Job.objects.count() == 2


@pytest.mark.parametrize(
    ("page", "fields", "model"),
    [("/tokens/", {"name": "a"}, Token), ("/profiles/connect/", {"clusters": "c"}, WriteToken)],
)
def test_a_reload_makes_no_second_token_and_a_second_revoke_is_no_error(
    form_of, page, fields, model
):
    press = form_of(page)
    secret = re.search(r"shunter_\w+_[\w-]{20,}", press(page, **fields).text)[0]
    assert secret not in press(page, **fields).text
    revoke, tabs = f"{page}{model.objects.get().pk}/revoke/", [form_of(page), form_of(page)]
    answers = [press(revoke) for press in tabs]
    assert [each.status_code for each in answers] == [200, 200]
    assert "no longer exists" in answers[1].text


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("jobs/?host=x&pool=farm&page=1&page_size=5&usr=", None, "parameters: host usr"),
        ("jobs/1/why/?verbose=1", None, "parameter: verbose"),
        ("events/?until=1&kind=ended", None, "parameter: until"),
        ("jobs/?node=x&since=2030-01-01&sort=id", None, None),
        ("jobs/1/log/?attempt=&offset=0", None, None),
        ("nodes/1/drain/", {"at": "tomorrow"}, "field: at"),
        ("jobs/1/hold/", {}, None),
        ("jobs/1/resubmit/", {"advised": False}, None),
        ("jobs/?wait=1", JOB, "parameter: wait"),
    ],
)
def test_what_a_call_gives_in_vain_is_named_in_a_header(farm, admin, path, body, named):
    path = path.replace("jobs/1/", f"jobs/{queue(farm, admin).pk}/")
    path = path.replace("nodes/1/", f"nodes/{FakeNode(farm, 'n1').row.pk}/")
    answer = Api(admin).get(path) if body is None else Api(admin).post(path, body)
    assert answer.status_code < 300, answer.text
    assert answer.get("Warning") == (named and f'299 - "Ignored the unknown {named}"')
