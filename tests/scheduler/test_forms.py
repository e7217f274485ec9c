"""A form changes only what was changed in it, and says what it does."""

import html
import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from core.services import tokens
from scheduler.forms.fields import EnvironmentField
from scheduler.models import Job, UnixAccount
from scheduler.services import jobs, pools, quotas
from tests.scheduler.builders import fresh, queue, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def as_opened(page):
    """Returns what a browser would send of the page's form if nothing were touched."""
    form = page.context["form"] if "form" in page.context else page.context["adminform"].form
    values = {field.name: field.value() for field in form}
    values["as_shown"] = html.unescape("".join(re.findall('"as_shown" value="(.*?)"', page.text)))
    return {
        name: "" if to is None else to
        for name, to in values.items()
        if to is not False or name == "exclusive"
    }


def test_saving_a_jobs_new_name_keeps_the_priority_that_an_admin_gave(farm, owner, admin, browse):
    job = queue(farm, owner, memory_mb=5, not_before=timezone.now() + timedelta(days=1))
    url = f"/jobs/{job.pk}/change/"
    form = as_opened(browse(owner).get(url))
    jobs.change(job, by=admin, priority=7, labels=["ib"], exclusive=True, retry_on=["timeout"])
    browse(owner).post(url, form | {"name": "new", "memory_mb": ""})
    job = fresh(job)
    assert (job.name, job.memory_mb) == ("new", None)
    assert (job.priority, job.labels, job.exclusive, job.retry_on) == (7, ["ib"], True, ["timeout"])


@pytest.mark.parametrize("url", ["/pools/farm/settings/", "/admin/scheduler/pool/{}/change/"])
def test_saving_a_pools_description_keeps_it_private_and_guarded(farm, admin, browse, url):
    form = as_opened(browse(admin).get(url := url.format(farm.pk)))
    pools.change(farm, by=admin, private=True, groups=[admin.groups.create(name="lab")])
    del form["trusted"]
    browse(admin).post(url, form | {"description": "new"})
    pool = fresh(farm)
    assert (pool.description, pool.trusted) == ("new", False)
    assert (pool.private, pool.groups.count()) == (True, 1)


def limits(pool, user):
    return list(quotas.limits_of(pool, user, None).values())


def test_a_quota_keeps_the_limits_that_held_and_says_what_holds_now(
    farm, admin, owner, outsider, browse
):
    quotas.put(by=admin, pool=farm, max_cpus=64)
    quotas.put(by=admin, pool=farm, user=owner, max_jobs=5)
    url = "/pools/farm/limits/quota/"
    blank = as_opened(browse(admin).get(url))
    for user in (owner, outsider):
        page = browse(admin).post(url, blank | {"user": user.username, "max_gpus": 2}, follow=True)
    assert (limits(farm, owner), limits(farm, outsider)) == ([5, None, 2], [None, 64, 2])
    assert "outsider may now have any number of jobs, 64 CPUs and 2 GPUs at once." in page.text

    assert "at least one limit" in browse(admin).post(url, blank).text
    assert limits(farm, admin) == [None, 64, None]


def test_a_limit_that_was_shown_can_be_lifted(farm, admin, owner, browse):
    quota = quotas.put(by=admin, pool=farm, user=owner, max_jobs=5, max_cpus=8)
    form = as_opened(browse(admin).get(url := f"/pools/farm/limits/quota/?quota={quota.pk}"))
    quotas.put(by=admin, pool=farm, user=owner, max_jobs=5, max_cpus=16)
    browse(admin).post(url, form | {"max_jobs": ""})
    assert limits(farm, owner) == [None, 16, None]


def test_the_api_still_replaces_a_quota_and_names_what_that_lifts(farm, admin):
    quotas.put(by=admin, pool=farm, max_cpus=64, max_jobs=3)
    answer = Api(admin).post("quotas/", {"pool": "farm", "max_gpus": 1, "max_jobs": None})
    assert answer["Warning"] == '299 - "Lifted what the call left out: max_cpus"'


@given(st.text(st.sampled_from(" '\"\\$=\n\r\t\x0b\u2028\ufeffané😀")))
def test_any_value_of_a_variable_survives_the_form(value):
    field, variables = EnvironmentField(), {"A": value, "B": value}
    assert field.clean(field.prepare_value(variables).replace("\n", "\r\n")) == variables


def test_a_copy_is_the_same_job(farm, owner, browse):
    env = {"A": '"quoted"', "B": "two\nlines ", "C": "plain"}
    job = queue(farm, owner, env=env, umask=0o077, rlimits={"stack": 1 << 26})
    form = as_opened(browse(owner).get(url := f"/submit/?copy={job.pk}"))
    browse(owner).post(url, form)
    copy = Job.objects.exclude(pk=job.pk).get()
    assert (copy.env, copy.umask, copy.rlimits) == (env, job.umask, job.rlimits)


@pytest.mark.parametrize(
    ("array", "words"),
    [("20", "1 job, with the index 20. For 20 jobs, write 0-19."), ("2-8:2", "4 jobs")],
)
def test_the_preview_says_how_many_jobs_an_array_makes(farm, owner, browse, array, words):
    form = as_opened(browse(owner).get("/submit/?pool=farm")) | {"array": array}
    assert words in browse(owner).post("/previews/", form).text


def test_the_form_can_depend_on_an_array(farm, owner, browse):
    first = queue(farm, owner, array="0-2")
    form = as_opened(browse(owner).get("/submit/?pool=farm")) | {"command": "true"}
    assert "no array 999" in browse(owner).post("/submit/", form | {"after": "a999"}).text
    browse(owner).post("/submit/", form | {"after": f"a{first.array_id}"})
    assert Job.objects.latest("pk").after == [first.pk + n for n in range(3)]


def test_pages_name_no_field_and_no_plugin(lab, owner, browse):
    submit(lab, owner, cpus=4), submit(lab, owner, priority=9)
    job = submit(lab, owner)
    jobs.change(job, by=owner, time_limit_s=5400, memory_mb=2048)
    submit(lab, owner)
    pages = "".join(browse(owner).get(url).text for url in (job.get_absolute_url(), "/jobs/"))
    words = re.sub("<[^>]*>", "", pages)
    assert "time limit from none to 1 hour 30 minutes, memory from none to 2 GB" in words
    assert re.findall(r"\w+Scheduler|time_limit_s|memory_mb|current priority", words) == []
    assert "current priority: 0" in fresh(job).reason.message


def test_a_user_who_has_jobs_is_deactivated_and_one_who_has_none_deleted(
    farm, admin, owner, outsider, browse
):
    queue(farm, owner), tokens.issue(user=outsider, name="laptop")
    page = browse(admin).get(f"/admin/auth/user/{owner.pk}/delete/", follow=True).text
    assert ("deactivate them" in page, "permission to delete" in page) == (True, False)
    both = {"action": "deactivate", "_selected_action": [owner.pk, admin.pk]}
    browse(admin).post("/admin/auth/user/", both)
    browse(admin).post(f"/admin/auth/user/{outsider.pk}/delete/", {"post": "yes"})
    assert dict(User.objects.values_list("username", "is_active")) == {
        "admin": True,
        "owner": False,
    }


def test_a_unix_account_that_the_server_lacks_needs_confirming(admin, owner, browse):
    url, form = "/admin/scheduler/unixaccount/add/", {"user": owner.pk, "name": "deamon"}
    assert "Did you mean daemon?" in browse(admin).post(url, form).text
    assert not UnixAccount.objects.exists()
    browse(admin).post(url, form | {"only_on_nodes": "on"})
    assert UnixAccount.objects.get().name == "deamon"
