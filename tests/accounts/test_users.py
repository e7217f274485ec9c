"""Users and groups: the API, invitations, resets and deactivation."""

import re

import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import Group, User
from django.test import Client

from core.secrets import digest, new_secret
from scheduler.services import pools
from tests.notifications.conftest import deliver
from tests.scheduler.builders import fresh, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db
PASSWORD = "correct horse 7"


def choose_password(link):
    """Follows a link in a new browser, and returns who is then signed in."""
    browser = Client()
    if (form := browser.get(link)).status_code == 302:
        browser.post(form.url, dict.fromkeys(["new_password1", "new_password2"], PASSWORD))
    return get_user(browser)


def link_in(mail):
    return re.search(r"http://shunter.test/password/set/\S+", mail.get_content())[0]


def test_users_and_groups_are_made_and_changed_in_the_api(admin):
    api = Api(admin)
    group = api.post("groups/", {"name": "vision"}).json()
    user = api.post(
        "users/", {"username": "u.1", "groups": ["vision"], "unix_account": "u1"}
    ).json()
    assert (user["groups"], user["unix_account"], user["is_admin"]) == (["vision"], "u1", False)
    user = api.patch("users/u.1/", {"is_admin": True, "unix_account": ""}).json()
    assert (user["groups"], user["unix_account"], user["is_admin"]) == (["vision"], "", True)
    assert api.patch(f"groups/{group['id']}/", {"name": "speech"}).json()["users"] == ["u.1"]


@pytest.mark.parametrize(
    "wrong",
    [{"username": "ADMIN"}, {"email": "x"}, {"unix_account": "root"}, {"is_superuser": True}],
    ids=str,
)
def test_a_bad_user_is_refused_by_its_field_and_not_stored(admin, wrong):
    answer = Api(admin).post("users/", {"username": "u1"} | wrong)
    assert (answer.status_code, answer.json().keys()) == (400, wrong.keys())
    assert User.objects.count() == 1


def test_a_group_that_guards_a_pool_is_kept(lab, admin):
    pools.change(lab, by=admin, groups=[group := Group.objects.create(name="vision")])
    assert Api(admin).delete(f"groups/{group.pk}/").status_code == 409


def test_an_invitation_is_mailed_and_works_once(admin, browse, inbox):
    page = browse(admin).post("/users/new/", {"username": "u1", "email": "u1@shunter.test"})
    assert "on its way to u1@shunter.test" in page.text
    deliver()
    [mail] = inbox.messages
    assert choose_password(link_in(mail)).username == "u1"
    assert User.objects.get(username="u1").check_password(PASSWORD)
    assert not choose_password(link_in(mail)).is_authenticated


def test_without_mail_the_admin_gets_the_link(admin, owner):
    answer = Api(admin).post("users/owner/invite/").json()
    assert (answer["mailed"], choose_password(answer["link"])) == (False, owner)


def test_a_reset_tells_nothing_and_is_mailed_once_to_those_with_a_password(
    owner, outsider, client, inbox, settings
):
    settings.ALLOWED_HOSTS = ["*"]
    owner.set_password("forgotten")
    owner.save()
    User.objects.update(email="both@shunter.test")
    answers = [
        client.post("/password/reset/", {"email": address}, headers={"Host": "other.test"})
        for address in ("BOTH@shunter.test", "both@shunter.test", "unknown@shunter.test")
    ]
    assert {(each.status_code, each.url) for each in answers} == {(302, "/login/")}
    deliver()
    [mail] = inbox.messages
    assert choose_password(link_in(mail)) == owner


@pytest.mark.parametrize(
    ("choice", "states"),
    [
        ("keep", ["running", "queued"]),
        ("cancel_queued", ["running", "cancelled"]),
        ("cancel", ["cancelled", "cancelled"]),
    ],
)
def test_deactivation_asks_about_jobs_and_revokes_for_good(lab, admin, owner, choice, states):
    theirs, api, own_api = [submit(lab, owner, cpus=4) for _ in range(2)], Api(admin), Api(owner)
    link = api.post("users/owner/invite/").json()["link"]
    assert "2 active jobs" in api.post("users/owner/deactivate/").json()["jobs"][0]
    assert own_api.get("me/").status_code == 200

    assert not api.post("users/owner/deactivate/", {"jobs": choice}).json()["is_active"]
    assert [fresh(job).state for job in theirs] == states
    assert not choose_password(link).is_authenticated
    assert api.post("users/owner/activate/").json()["is_active"]
    assert own_api.get("me/").status_code == 401


def test_the_page_asks_about_jobs_only_if_there_are_any(lab, admin, owner, outsider, browse):
    submit(lab, owner)
    for user in (owner, outsider):
        browse(admin).post(f"/users/{user.pk}/deactivate/", {"csrfmiddlewaretoken": "x"})
    assert (fresh(owner).is_active, fresh(outsider).is_active) == (True, False)


def test_nobody_deactivates_themselves(admin):
    assert Api(admin).post("users/admin/deactivate/").status_code == 409


def test_a_login_is_approved_only_by_a_post_and_only_once(owner, outsider, browse):
    secret = new_secret("api")
    link = f"/tokens/approve/?name=laptop&digest={digest(secret)}&ending={secret[-4:]}"
    assert secret[-4:] in browse(owner).get(link).text
    assert Api(secret).get("me/").status_code == 401
    browse(owner).post(link)
    assert "approved already" in browse(outsider).post(link, follow=True).text
    assert Api(secret).get("me/").json()["username"] == "owner"
    assert Api(secret).delete("me/token/").status_code == 204
    assert Api(secret).get("me/").status_code == 401


def test_a_superuser_is_not_reported_as_demoted(admin):
    assert "always an admin" in Api(admin).patch("users/admin/", {"is_admin": False}).text


def test_an_old_tab_does_not_give_back_what_was_taken(admin, owner, browse):
    owner.groups.add(group := Group.objects.create(name="vision"))
    User.objects.update(is_staff=True)
    shown = (client := browse(admin)).get(f"/users/{owner.pk}/").context["form"]["as_shown"].value()
    Api(admin).patch("users/owner/", {"is_admin": False, "groups": []})
    form = {"as_shown": shown, "is_staff": "on", "groups": [group.pk], "email": "o@shunter.test"}
    client.post(f"/users/{owner.pk}/", form)
    owner = fresh(owner)
    assert (owner.email, owner.is_staff, owner.groups.count()) == ("o@shunter.test", False, 0)
