from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import servers
from tests.support.service import Service

HEARTBEAT_TIMEOUT_S = 5
SET_UPS = ("embedded", "cluster")
ABORTED_REQUEST = ("htmx:afterRequest", "htmx:sendAbort")
"""What htmx logs when a newer request or page replaces a request. A failure has its own words."""


@contextmanager
def service_on(set_up, folder, **influxdb_settings):
    with ExitStack() as stack:
        variables = {"SHUNTER_HEARTBEAT_TIMEOUT_S": str(HEARTBEAT_TIMEOUT_S)}
        variables |= {"SHUNTER_TICK_S": "1", "SHUNTER_SECRET_KEY": "hush" * 13}
        variables["SHUNTER_DATASET_ROOTS"] = str(folder / "corpora")
        variables["SHUNTER_CPU_LOCK_DIR"] = str(folder)  # Other tests' jobs take none of its CPUs.
        influxdb = None
        if set_up == "cluster":
            variables["DATABASE_URL"] = stack.enter_context(servers.postgres())
            variables["REDIS_URL"] = stack.enter_context(servers.redis()) + "?visibility_timeout=5"
        if set_up in ("cluster", "influxdb"):
            influxdb = stack.enter_context(
                servers.InfluxDB(folder / "influxdb", **influxdb_settings)
            )
            variables["INFLUXDB_URL"] = influxdb.url
        service = Service(folder, "--cpus=2", "--gpus=2", **variables)
        stack.enter_context(service.migrated())
        service.influxdb = influxdb
        yield service
        assert "Traceback" not in service.log, service.log


@pytest.fixture(
    scope="package",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in SET_UPS],
)
def service(request, tmp_path_factory):
    """A running service: embedded, and then on PostgreSQL, Redis and InfluxDB."""
    with service_on(request.param, tmp_path_factory.mktemp(request.param)) as service:
        yield service


@pytest.fixture(scope="module")
def browser():
    chromium = servers.chromium()
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=servers.CHROMIUM_OPTIONS)


@pytest.fixture(scope="module")
def demo(browser, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("demo"), "--demo", "--cpus=2").migrated() as service:
        yield service


@pytest.fixture
def page(browser, demo):
    """The demo in Chromium, signed in as its admin. Any console error fails the test."""
    page, errors = browser.new_page(base_url=demo.url), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("dialog", lambda dialog: dialog.accept())
    page.on("request", lambda r: r.url.startswith((demo.url, "data:")) or errors.append(r.url))
    page.goto("/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(demo.password)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    yield page
    page.close()
    assert [each for each in errors if not str(each).startswith(ABORTED_REQUEST)] == []
