import re

import pytest
from django.core.management import call_command
from django.urls import URLResolver, get_resolver

from core.models import Token
from core.services import tokens
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def routes(patterns, prefix="/"):
    for each in patterns:
        text = re.sub(r"\(\?P<\w+>.*?\)|<.*?>", "1", str(each.pattern)).strip("^$")
        text = text.replace("export/1", "export/conf")
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, prefix + text)
        elif "*" not in text:
            yield prefix + text


def test_everything_but_sign_in_and_health_is_closed(client):
    paths = set(routes(get_resolver().url_patterns)) - {"/healthz", "/login/", "/admin/login/"}
    assert len(paths) > 80
    for path in paths:
        for response in (client.get(path), client.post(path)):
            sent_to_sign_in = response.status_code == 302 and re.match(
                "/login/|/admin/", response.url
            )
            assert sent_to_sign_in or response.status_code == 401, path


def test_a_live_page_reloads_when_its_session_has_ended(client):
    assert client.get("/", headers={"HX-Request": "true"}).headers["HX-Refresh"] == "true"


def test_a_token_is_shown_once_stored_hashed_and_can_be_revoked(owner, outsider, browse):
    secret = browse(owner).post("/tokens/", {"name": "laptop"}).context["secret"]
    assert Api(secret).get("jobs/").status_code == 200
    token = Token.objects.get()
    assert token.last_used_at
    assert secret not in str(vars(token)) + browse(owner).get("/tokens/").text

    assert browse(outsider).post(f"/tokens/{token.pk}/revoke/").status_code == 404
    browse(owner).post(f"/tokens/{token.pk}/revoke/")
    assert Api(secret).get("jobs/").status_code == 401


def test_a_deactivated_users_token_stops_working(owner):
    secret = tokens.issue(user=owner, name="old")
    owner.is_active = False
    owner.save()
    assert Api(secret).get("jobs/").status_code == 401


def test_a_large_body_is_refused_by_its_limit(settings, owner):
    settings.SHUNTER_MAX_BODY_MB = 1
    response = Api(owner).post("jobs/", {"command": "x" * 2**20})
    assert (response.status_code, "limit of 1 MB" in response.text) == (413, True)


def test_the_openapi_document_is_valid_and_served(owner, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", f"--file={tmp_path / 'api.yaml'}")
    paths = Api(owner).get("/api/schema/?format=json").json()["paths"]
    assert {"/api/v1/jobs/{id}/blockers/", "/api/v1/pools/{name}/"} <= paths.keys()
    assert Api(owner).get("/api/docs/").status_code == 200
