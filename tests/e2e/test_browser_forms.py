"""Forms and arrays in Chromium."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("browser")


def count(demo, name):
    return demo.get(f"jobs/?name={name}")["count"]


def sign_in(page, demo):
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(demo.password)
    page.get_by_role("button", name="Sign in").click()


def fill_in(page, name):
    page.goto("/submit/")
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Priority").fill("20")
    page.get_by_label("Command").fill("echo typed\nwith care")


def test_a_double_click_submits_and_resubmits_once(page, demo):
    fill_in(page, "twice")
    page.get_by_role("button", name="Submit").dblclick()
    page.get_by_role("button", name="Cancel job").click()
    expect(page.get_by_role("button", name="Resubmit")).to_be_visible()
    assert count(demo, "twice") == 1
    page.get_by_role("button", name="Resubmit").dblclick()
    expect(page.get_by_role("button", name="Cancel job")).to_be_visible()
    assert count(demo, "twice") == 2


def test_a_reload_makes_no_second_token(page):
    page.goto("/tokens/")
    page.get_by_label("Name").fill("laptop")
    page.get_by_role("button", name="Make a token").dblclick()
    expect(page.get_by_text("Copy it now")).to_be_visible()
    page.reload()
    expect(page.get_by_text("not done a second time")).to_be_visible()
    expect(page.get_by_role("cell", name="laptop")).to_have_count(1)


def test_change_keeps_what_an_admin_changed_meanwhile(page, demo):
    job = demo.submit("true", held=True, not_before="2040-01-01T00:00:00Z", env={"A": "x "})
    page.goto(f"/jobs/{job}/change/")
    later = {"priority": 7, "not_before": "2041-01-01T00:00:00Z", "retry_on": ["timeout"]}
    demo.api.patch(f"jobs/{job}/", json=later).raise_for_status()
    page.get_by_label("Name", exact=True).fill("renamed")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("renamed")
    assert later.items() <= demo.get(f"jobs/{job}/").items()


def test_a_script_outlives_the_end_of_its_writers_sign_in(page, demo):
    fill_in(page, "kept")
    page.context.clear_cookies(name="shunter_session")
    page.get_by_label("Command").press("!")
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    page.get_by_role("button", name="Submit").click()
    sign_in(page, demo)
    expect(page.get_by_label("Command")).to_have_value("echo typed\nwith care!")
    assert count(demo, "kept") == 0
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("kept")
    page.goto("/submit/")
    expect(page.get_by_label("Command")).to_have_value("")


def test_signing_in_from_a_second_tab_goes_on_and_spoils_no_form(browser, demo):
    with browser.new_context(base_url=demo.url) as context:
        first, second = context.new_page(), context.new_page()
        first.goto("/"), second.goto("/status/")
        sign_in(first, demo), sign_in(second, demo)
        expect(second.get_by_text("signed in from another tab")).to_be_visible()
        assert second.url == f"{demo.url}/status/"

        fill_in(first, "stale")
        second.goto("/login/")
        sign_in(second, demo)
        first.get_by_role("button", name="Submit").click()
        first.get_by_role("link", name="Open it again").click()
        expect(first.get_by_label("Command")).to_have_value("echo typed\nwith care")


def test_an_arrays_failures_are_read_and_run_again(page, demo, tmp_path):
    demo.post("jobs/cancel/", {"pool": "default"})
    script = f"[ $SHUNTER_ARRAY_INDEX = 0 -o -e {tmp_path}/fixed ] || cat /no/such/file"
    first = demo.get(f"jobs/{demo.submit(script, array='0-1', name='long-name-' * 15)}/")
    page.goto(f"/arrays/{first['array_id']}/")
    expect(page.get_by_text("/no/such/file")).to_be_visible()
    expect(page.get_by_text("1 succeeded and 1 failed")).to_be_visible()
    (tmp_path / "fixed").touch()
    page.get_by_role("button", name="Run the failed ones again").click()
    expect(page.get_by_text("It has 2 jobs: 2 succeeded.")).to_be_visible()

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"/jobs/?array={first['array_id']}")
    expect(page.get_by_text("[1]", exact=True)).to_be_in_viewport(ratio=1)


def test_the_list_holds_all_that_match(page, demo):
    demo.submit("true", array="0-2", name="later", not_before="2040-01-01T00:00:00Z")
    page.goto("/jobs/")
    page.get_by_label("Search").fill("later")
    expect(page.get_by_role("link", name="Hold…")).to_have_attribute("href", re.compile("later"))
    page.get_by_role("link", name="Hold…").click()
    page.get_by_role("button", name="Hold them").click()
    expect(page.get_by_text("Held 3 jobs.")).to_be_visible()
