"""Sign-in against a real OpenID provider. tests/e2e/test_team.py does it in Chromium."""

import httpx
import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import Group, User
from oidc_provider_mock import run_server_in_thread

from accounts.models import Identity
from accounts.services import identities
from tests.scheduler.builders import fresh, queue
from tests.support.api import Api
from tests.support.service import free_port

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def provider():
    with run_server_in_thread(require_nonce=True) as server:
        url = f"http://localhost:{server.server_port}"
        with httpx.Client(base_url=url, trust_env=False) as http:
            yield http


@pytest.fixture(autouse=True)
def configured(settings, provider, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    settings.SHUNTER_OIDC_ISSUER = str(provider.base_url)
    settings.SHUNTER_OIDC_CLIENT_ID, settings.SHUNTER_OIDC_CLIENT_SECRET = "shunter", "hush"
    settings.SHUNTER_OIDC_ACCOUNT_CLAIM = "unix"


@pytest.fixture
def consent(client, provider):
    """Goes to the provider as a person with these claims, and returns the way back."""

    def as_subject(subject="s1", then="/", **claims):
        provider.put(f"/users/{subject}", json=claims).raise_for_status()
        there = client.get("/login/sso/", {"next": then}).url
        return provider.post(there, data={"sub": subject}).headers["Location"]

    return as_subject


@pytest.fixture
def sign_in(client, consent):
    """Returns the user who is then signed in, or else the page that says why nobody is."""

    def as_subject(*args, **claims):
        client.logout()
        page = client.get(consent(*args, **claims), follow=True)
        return user if (user := get_user(client)).is_authenticated else page.text

    return as_subject


def groups(user):
    return sorted(user.groups.values_list("name", flat=True))


def test_claims_give_the_name_address_groups_and_account(sign_in):
    user = sign_in(preferred_username="u1", email="u1@shunter.test", groups=["vision"], unix="u_1")
    assert (user.username, user.email, groups(user)) == ("u1", "u1@shunter.test", ["vision"])
    assert (user.unix_account.name, user.is_staff, user.has_usable_password()) == (
        *("u_1", False, False),
    )


def test_a_matching_name_or_address_is_another_person(admin, sign_in):
    User.objects.update(email="admin@shunter.test")
    first = sign_in("s1", preferred_username="Admin", email="admin@shunter.test")
    second = sign_in("s2", preferred_username="Admin", email="admin@shunter.test")
    assert (first.username, second.username, first.is_superuser) == ("Admin-2", "Admin-3", False)
    assert sign_in("s1", preferred_username="renamed") == first


def test_the_same_subject_of_another_issuer_is_another_person(owner, sign_in):
    Identity.objects.create(user=owner, issuer="https://other.test", subject="s1")
    assert sign_in("s1") != owner


def test_the_provider_takes_back_only_what_it_gave(sign_in):
    user = sign_in(groups=["vision", "speech"], unix="u_1")
    user.groups.add(Group.objects.create(name="rigs"))
    user = sign_in(groups=["speech", "rigs"])
    assert (groups(user), hasattr(user, "unix_account")) == (["rigs", "speech"], False)
    assert groups(sign_in()) == ["rigs"]


def test_an_unverified_address_is_not_taken(sign_in):
    assert sign_in(email="u1@shunter.test", email_verified=False).email == ""


def test_only_the_allowed_groups_get_in(settings, sign_in):
    settings.SHUNTER_OIDC_ALLOWED_GROUPS = ["lab"]
    assert "Only members of lab" in sign_in(groups=["other"])
    assert not User.objects.exists()
    api = Api(user := sign_in(groups=["lab"]))
    sign_in(groups=[])
    assert (groups(user), api.get("me/").status_code) == ([], 401)


def test_a_claim_never_gives_the_root_account(sign_in):
    assert "gives you the Unix account" in sign_in(unix="root")
    assert not User.objects.exists()


def test_a_deactivated_user_stays_out(sign_in):
    sign_in()
    User.objects.update(is_active=False)
    assert "deactivated" in sign_in()


def test_a_local_user_can_link_their_identity(owner, client, browse, consent, sign_in):
    browse(owner).post("/account/link/")
    client.get(consent())
    assert sign_in() == owner


def test_someone_who_signs_on_before_linking_is_told_and_can_still_link(
    owner, client, browse, consent, sign_in
):
    page = browse(owner).get(consent(preferred_username="owner", groups=["a"]), follow=True)
    assert ("so you are owner-2" in page.text, owner.identities.exists()) == (True, False)
    browse(owner).post("/account/link/")
    client.get(consent(groups=["a"]))
    stray = User.objects.get(username="owner-2")
    assert (groups(owner), groups(stray), stray.is_active) == (["a"], [], False)


def test_an_identity_that_has_jobs_stays_with_its_user(lab, owner, browse, consent, sign_in):
    queue(lab, sign_in())
    (client := browse(owner)).post("/account/link/")
    assert "already belongs" in client.get(consent(), follow=True).text


def test_a_renamed_group_is_still_the_providers_and_unlinking_takes_all_back(admin, sign_in):
    sign_in(groups=["old"])
    Group.objects.update(name="new")
    user = sign_in(groups=["other"], unix="u_1")
    assert groups(user) == ["other"]
    identities.unlink(user.identities.get(), by=admin)
    assert (groups(user), hasattr(fresh(user), "unix_account")) == ([], False)


def test_an_import_names_an_identity_and_never_trusts_a_name_alone(admin, sign_in):
    def run(text):
        return Api(admin).post("user-imports/", {"csv": text, "invite": True})

    assert run("username,oidc_subject\nu1,s1").json()["links"] == {}
    assert sign_in("s1", email="u1@shunter.test").username == "u1"
    assert "someone else" in run("username,email,groups\nu1,other@shunter.test,a").text
    assert run("username,email,groups\nu1,U1@shunter.test,a").json()["updated"] == ["u1"]
    assert "belongs to u1" in run("username,oidc_subject\nu2,s1").text


@pytest.mark.parametrize(("asked", "reached"), [("/jobs/", "/jobs/"), ("//other.test/", "/")])
def test_it_leads_on_only_within_the_site(client, consent, asked, reached):
    assert client.get(consent(then=asked)).url == reached


def test_an_answer_counts_only_in_the_browser_that_asked(client, consent):
    way_back = consent()
    client.cookies.clear()
    assert "Single sign-on failed" in client.get(way_back, follow=True).text
    assert not User.objects.exists()


def test_with_the_provider_down_passwords_still_work(settings, owner, client):
    settings.SHUNTER_OIDC_ISSUER = f"http://127.0.0.1:{free_port()}"
    assert "cannot be reached" in client.get("/login/sso/", follow=True).text
    owner.set_password("a long password")
    owner.save()
    client.post("/login/", {"username": "owner", "password": "a long password"})
    assert get_user(client) == owner
