"""Profiles and the timeline, in Chromium."""

import re
import sys
from itertools import pairwise

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("browser")

HOLD = f"{sys.executable} -c 'import time; held = b\"x\" * (120 << 20); time.sleep(1.5)'"


@pytest.fixture
def empty_pool(demo):
    for job in demo.get("jobs/?pool=default&state=active")["results"]:
        demo.api.post(f"jobs/{job['id']}/cancel/")


def test_ticks_outlive_searching_and_sorting_until_they_are_cleared(page):
    page.goto("/profiles/")
    for name in ("notebook", "tokenize"):
        page.get_by_label("Search").fill(name)
        expect(page.locator("tbody tr")).to_have_text([re.compile(name)])
        page.get_by_role("checkbox", name="Compare").check()
    page.get_by_role("link", name="CPU use").click()
    expect(page.get_by_role("checkbox", name="Compare")).to_be_checked()
    page.get_by_label("Search").fill("no such job")
    expect(page.get_by_text("No job matches")).to_be_visible()
    expect(page.locator("#ticked")).to_contain_text("2 ticked, 2 of them not shown")
    page.get_by_role("button", name="Compare the ticked").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("notebook"), re.compile("tokenize")])

    page.goto("/profiles/?q=notebook")
    page.get_by_role("button", name="Untick all").click()
    expect(page.get_by_role("checkbox", name="Compare")).not_to_be_checked()
    expect(page.locator("#ticked")).to_be_hidden()


@pytest.mark.usefixtures("empty_pool")
def test_the_open_list_marks_figures_as_not_final_and_then_corrects_them(page, demo, tmp_path):
    script = f"until [ -e {tmp_path}/go ]; do sleep 0.1; done; {HOLD}"
    demo.wait_for(demo.submit(script, name="late-peak"), "running")
    page.goto("/profiles/?q=late-peak")
    row = page.locator("tbody tr")
    expect(row).to_contain_text("Not final")
    (tmp_path / "go").touch()
    expect(row).to_contain_text(re.compile(r"Succeeded.*1[2-4]\d MB", re.DOTALL))


@pytest.mark.usefixtures("empty_pool")
def test_after_running_out_of_memory_the_main_button_asks_for_more(page, demo):
    demo.wait_for(job := demo.submit(f"{HOLD}; {HOLD}", memory_mb=64), "out_of_memory")
    page.goto(f"/jobs/{job}/")
    expect(page.locator("main button.primary")).to_have_text([re.compile("Resubmit with 1")])
    expect(page.get_by_role("button", name="Resubmit unchanged")).to_be_visible()


@pytest.mark.usefixtures("empty_pool")
def test_no_ticks_collide_on_the_timeline_of_one_job(page, demo):
    job = demo.submit("sleep 600", name="a-job-with-a-long-name")
    demo.wait_for(job, "running")
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto("/pools/default/")
        ticks = page.locator("#timeline + .chart .xtick text")
        expect(ticks.nth(1)).to_be_visible()
        boxes = ticks.evaluate_all("all => all.map(tick => tick.getBoundingClientRect().toJSON())")
        assert all(b["left"] - a["right"] >= 6 for a, b in pairwise(boxes)), width
        title = page.locator("#timeline + .chart .xtitle").bounding_box()
        assert max(box["bottom"] for box in boxes) <= title["y"], width
