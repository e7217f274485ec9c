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


@pytest.mark.parametrize("path", ["/tokens/", "/profiles/connect/"])
def test_a_reload_makes_no_second_token_and_it_can_be_revoked_twice(page, path):
    page.goto(path)
    page.locator("form.fields").get_by_role("textbox").fill("laptop")
    page.get_by_role("button", name="Make a token").dblclick()
    expect(page.get_by_text(re.compile(r"shunter_\w+_[\w-]{20,}"))).to_be_visible()
    page.reload()
    expect(page.get_by_text("not done a second time")).to_be_visible()
    expect(row := page.get_by_role("row", name="laptop")).to_have_count(1)

    button = row.get_by_role("button", name="Revoke")
    csrf = page.locator("[name=csrfmiddlewaretoken]").first.input_value()
    from_another_tab = {"form": {"csrfmiddlewaretoken": csrf, "tab": "2"}}
    assert page.request.post(button.get_attribute("formaction"), **from_another_tab).ok
    button.click()
    expect(page.get_by_text("no longer exists")).to_be_visible()


def test_change_keeps_what_an_admin_changed_meanwhile(page, demo):
    job = demo.submit("true", held=True, not_before="2040-01-01T00:00:00Z", env={"A": "x "})
    page.goto(f"/jobs/{job}/change/")
    later = {"priority": 7, "not_before": "2041-01-01T00:00:00Z", "retry_on": ["timeout"]}
    demo.api.patch(f"jobs/{job}/", json=later).raise_for_status()
    page.get_by_label("Name", exact=True).fill("renamed")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("renamed")
    assert later.items() <= demo.get(f"jobs/{job}/").items()


def test_a_pools_settings_and_quota_keep_what_was_not_edited(page, demo):
    demo.post("pools/", {"name": "kept"})
    page.goto("/pools/kept/settings/")
    demo.api.patch("pools/kept/", json={"private": True}).raise_for_status()
    page.get_by_label("Description").fill("Edited")
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/pools/kept/")
    assert {"description": "Edited", "private": True}.items() <= demo.get("pools/kept/").items()

    demo.post("quotas/", {"pool": "kept", "max_cpus": 64, "max_jobs": 5})
    page.goto("/pools/kept/limits/quota/")
    page.locator("[name=user]").fill("admin")
    page.locator("[name=max_gpus]").fill("2")
    page.keyboard.press("Enter")
    expect(page.get_by_text("admin may now have 5 jobs, 64 CPUs and 2 GPUs")).to_be_visible()


def test_a_copy_keeps_its_environment_and_the_preview_counts_an_array(page, demo):
    env = {"A": '"quoted"', "B": "two\nlines ", "C": "it's"}
    page.goto(f"/submit/?copy={demo.submit('true', name='copied', env=env, held=True)}")
    page.get_by_text("More options").click()
    page.locator("[name=array]").fill("20")
    expect(page.get_by_text("1 job, with the index 20")).to_be_visible()
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("copied")
    assert [job["env"] for job in demo.get("jobs/?name=copied")["results"]] == [env, env]


def test_a_job_follows_the_rerun_of_one_that_it_needed(page, demo):
    needed = demo.submit("true", not_before="2040-01-01T00:00:00Z")
    waiting = demo.submit("true", after=[needed])
    demo.post(f"jobs/{needed}/cancel/")
    rerun = demo.post(f"jobs/{needed}/resubmit/")["id"]
    page.goto(f"/jobs/{waiting}/")
    page.get_by_role("button", name="Wait for that instead").click()
    expect(page.get_by_text("Now waits for a rerun")).to_be_visible()
    assert demo.get(f"jobs/{waiting}/")["after"] == [rerun]


def test_a_user_who_has_jobs_is_offered_deactivation(page):
    page.goto("/admin/auth/user/?is_superuser__exact=0")
    page.locator("#result_list th a").last.click()
    page.get_by_role("link", name="Delete").click()
    expect(page.get_by_text("deactivate them")).to_be_visible()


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


def test_a_misspelt_unix_account_is_questioned(page):
    page.goto("/admin/scheduler/unixaccount/add/")
    page.locator(".field-user .select2").click()
    page.get_by_role("option", name="admin").click()
    page.locator("[name=name]").fill("deamon")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Did you mean daemon?")).to_be_visible()
