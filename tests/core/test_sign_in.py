import os
import subprocess
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.db.models import F

from core.services import tokens
from tests.support.api import Api
from tests.support.service import SHUNTER

PASSWORD = "a long password"


@pytest.fixture
def attempt(db, client, admin, settings):
    settings.AXES_FAILURE_LIMIT = 3
    admin.set_password(PASSWORD)
    admin.save()

    def sign_in(password, path="/login/", name="admin", **meta):
        client.logout()
        return client.post(path, {"username": name, "password": password}, **meta)

    return sign_in


@pytest.mark.parametrize("path", ["/login/", "/admin/login/"])
def test_after_too_many_failures_even_the_right_password_must_wait(attempt, path):
    assert [attempt("guess", path).status_code for _ in range(3)] == [200, 200, 429]
    refused = attempt(PASSWORD)
    assert (refused.status_code, "in 15 min" in refused.text) == (429, True)
    assert "guess" not in str(list(AccessAttempt.objects.values()))

    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert attempt(PASSWORD).status_code == 302


def test_nobody_can_lock_another_user_out(attempt):
    for _ in range(3):
        attempt("guess", REMOTE_ADDR="192.0.2.1")
        attempt("guess", name="other")
    assert attempt(PASSWORD).status_code == 302


@pytest.mark.parametrize(("is_behind_a_proxy", "status"), [(True, 302), (False, 429)])
def test_a_forwarded_address_counts_only_from_a_proxy(attempt, settings, is_behind_a_proxy, status):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") * is_behind_a_proxy
    for claimed in range(3):
        last = attempt("guess", HTTP_X_FORWARDED_FOR=f"198.51.100.{claimed}, 192.0.2.1")
    assert last.status_code == 429
    assert attempt(PASSWORD, HTTP_X_FORWARDED_FOR="192.0.2.2").status_code == status


def test_a_read_only_token_reads_and_changes_nothing(admin, browse):
    secret = browse(admin).post("/tokens/", {"name": "look", "read_only": "on"}).context["secret"]
    api = Api(secret)
    Api(tokens.issue(user=admin, name="whole")).post("pools/", {"name": "lab"})
    assert [api.get(path).status_code for path in ("pools/lab/", "jobs/")] == [200, 200]
    refused = [
        api.post("jobs/", {"pool": "lab", "command": "true"}),
        api.patch("pools/lab/", {"trusted": True}),
        api.delete("pools/lab/"),
        api.post("node/join/", {}),
        api.post("/write?db=c", {}),
    ]
    assert [(r.status_code, "limited to reading" in r.text) for r in refused] == [(403, True)] * 5


def test_pages_allow_only_our_own_scripts(admin, browse):
    for path in ("/login/", "/", "/admin/", "/api/docs/", "/nowhere/"):
        policy = browse(admin).get(path).headers["Content-Security-Policy"]
        assert ("default-src 'self';" in policy, "script-src" in policy) == (True, False)


def test_djangos_deployment_check_is_clean_behind_tls():
    command = [*SHUNTER, "manage", "check", "--deploy", "--fail-level=WARNING"]
    variables = os.environ | {"SHUNTER_PUBLIC_URL": "https://shunter.example.org"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
