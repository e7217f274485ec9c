"""A database that is busy or down gives a 503 with Retry-After, wherever a request meets it."""

import sqlite3
import threading
from contextlib import closing, contextmanager

import psycopg
import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test import Client

from core.services import tokens
from tests.support.api import Api
from tests.support.servers import free_port

pytestmark = pytest.mark.django_db(transaction=True)
ON_POSTGRES = connection.vendor == "postgresql"
needs_postgres = pytest.mark.skipif(not ON_POSTGRES, reason="needs --postgres")


@pytest.fixture
def api(admin):
    api = Api(admin)
    api.raise_request_exception = False
    return api


@pytest.fixture
def browser(admin):
    browser = Client(raise_request_exception=False)
    browser.force_login(admin)
    return browser


def execute(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


def second_connection():
    given = connection.settings_dict
    if not ON_POSTGRES:
        return sqlite3.connect(given["NAME"], isolation_level=None)
    names = {"dbname": "NAME", "user": "USER", "host": "HOST", "port": "PORT"}
    return psycopg.connect(autocommit=True, **{ours: given[key] for ours, key in names.items()})


@contextmanager
def locked(table):
    """Someone else holds the lock that a write to the table needs, for longer than we wait."""
    execute("SET lock_timeout = 20" if ON_POSTGRES else "PRAGMA busy_timeout = 20")
    with closing(second_connection()) as other:
        other.execute(f"BEGIN; LOCK {table} IN SHARE MODE" if ON_POSTGRES else "BEGIN IMMEDIATE")
        try:
            yield
        finally:
            connection.close()


@contextmanager
def reconnected(**changes):
    with pytest.MonkeyPatch.context() as patch:
        connection.close()
        for name, value in changes.items():
            patch.setitem(connection.settings_dict, name, value)
        try:
            yield
        finally:
            connection.close()


@pytest.fixture
def unreachable(tmp_path):
    return reconnected(**{"PORT": free_port()} if ON_POSTGRES else {"NAME": tmp_path / "no/file"})


def assert_try_later(response, content_type="application/json"):
    assert (response.status_code, response["Retry-After"]) == (503, "5")
    assert response["Content-Type"].startswith(content_type)
    assert "database is busy or cannot be reached" in response.text


def test_a_write_that_cannot_get_its_lock_is_refused_and_succeeds_later(api):
    api.get("pools/")  # A token's first use is a write too.
    with locked("scheduler_pool"):
        assert_try_later(refused := api.post("pools/", {"name": "p"}))
    assert set(refused.json()) == {"detail"}
    assert api.post("pools/", {"name": "p"}).status_code == 201


def test_a_lock_that_authentication_meets_gives_the_same(api):
    with locked("core_token"):
        assert_try_later(api.get("pools/"))


def test_a_form_gets_a_page(browser):
    with locked("core_token"):
        assert_try_later(browser.post("/tokens/", {"name": "laptop"}), "text/html")


def test_a_session_that_cannot_be_saved_is_not_a_bad_request(browser, settings):
    settings.SESSION_SAVE_EVERY_REQUEST = True
    with locked("django_session"):
        assert_try_later(browser.get("/tokens/"), "text/html")


@pytest.mark.parametrize("path", ["/", "/admin/", "/login/", "/api/docs/", "/no-such-page/"])
def test_without_a_database_each_page_says_so(browser, unreachable, path):
    with unreachable:
        assert_try_later(browser.get(path), "text/html")


@pytest.mark.parametrize("path", ["jobs/", "/api/schema/", "/metrics"])
def test_without_a_database_programs_get_json(api, unreachable, path):
    with unreachable:
        assert_try_later(api.get(path))


def test_write_answers_as_influxdb_would(api, unreachable):
    with unreachable:
        assert_try_later(response := api.generic("POST", "/write?db=c", "Task,job=1 RSS=1i"))
    assert response.json() == {"error": response["X-Influxdb-Error"]}


def test_the_health_check_says_when_to_ask_again(api, unreachable):
    with unreachable:
        response = api.get("/healthz")
    assert (response.status_code, response["Retry-After"]) == (503, "5")


def test_an_outage_is_logged_as_one_line_with_its_cause(api, caplog):
    with locked("core_token"):
        api.get("pools/")
    [record] = caplog.records
    assert "/api/v1/pools/" in record.getMessage()
    assert "lock" in record.getMessage()
    assert not record.exc_info


@pytest.mark.parametrize("statement", ["SELECT * FROM no_such_table", "SELECT RETURNING FROM"])
def test_a_faulty_query_is_still_a_500_with_a_traceback(api, monkeypatch, caplog, statement):
    monkeypatch.setattr(tokens, "record_use", lambda _: execute(statement))
    response = api.get("pools/")
    assert (response.status_code, response.get("Retry-After")) == (500, None)
    assert caplog.records[-1].exc_info


def test_a_bad_request_is_still_a_400(browser):
    assert browser.get("/", headers={"Host": "unknown.invalid"}).status_code == 400


@needs_postgres
def test_a_connection_that_the_server_ends(api):
    with closing(second_connection()) as other:
        other.execute(
            "SELECT pg_terminate_backend(%s, 5000)", [connection.connection.info.backend_pid]
        )
    assert_try_later(api.get("pools/"))
    connection.close()
    assert api.get("pools/").status_code == 200


@needs_postgres
def test_a_server_that_is_out_of_connections(api):
    execute("CREATE ROLE crowded LOGIN CONNECTION LIMIT 0")
    with reconnected(USER="crowded"):
        response = api.get("pools/")
    execute("DROP ROLE crowded")
    assert_try_later(response)


@needs_postgres
def test_a_server_that_has_become_a_read_only_standby(api):
    with reconnected(OPTIONS={"options": "-c default_transaction_read_only=on"}):
        assert_try_later(api.post("pools/", {"name": "p"}))


@needs_postgres
def test_the_loser_of_a_deadlock(api, admin, owner, monkeypatch):
    lock = "SELECT 1 FROM auth_user WHERE id = %s FOR UPDATE"
    with closing(second_connection()) as other:
        other.execute("SET deadlock_timeout = '1min'; BEGIN")
        other.execute(lock, [owner.pk])
        rival = threading.Thread(target=other.execute, args=[lock, [admin.pk]])

        @transaction.atomic
        def lock_in_the_other_order(_):
            User.objects.select_for_update().get(pk=admin.pk)
            rival.start()
            wait_until_blocked(other.info.backend_pid)
            User.objects.select_for_update().get(pk=owner.pk)

        monkeypatch.setattr(tokens, "record_use", lock_in_the_other_order)
        assert_try_later(api.get("pools/"))
        rival.join()


def wait_until_blocked(pid):
    with connection.cursor() as cursor:
        while not cursor.execute("SELECT pg_blocking_pids(%s)", [pid]).fetchone()[0]:
            pass
