import pytest
from django.core.management import call_command

from core.models import Token
from core.services import tokens
from tests.support.api import Api

pytestmark = pytest.mark.django_db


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


def test_the_openapi_document_is_valid_and_served(owner, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", f"--file={tmp_path / 'api.yaml'}")
    paths = Api(owner).get("/api/schema/?format=json").json()["paths"]
    assert {"/api/v1/jobs/{id}/blockers/", "/api/v1/pools/{name}/"} <= paths.keys()
    assert Api(owner).get("/api/docs/").status_code == 200
