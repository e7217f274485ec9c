"""Topologies, datasets and replays in Chromium."""

import random
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support.waiting import until
from tests.topology.recorded import DATA

pytestmark = pytest.mark.xdist_group("browser")

GOOD = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=top Switches=a,b\n"
BAD = "SwitchName=top Switches=missing\n"


def upload(page, label, content):
    file = {"name": "file", "mimeType": "text/plain", "buffer": content}
    page.get_by_label(label).set_input_files(file)


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def test_a_refused_upload_stays_in_the_box_and_a_second_press_saves_nothing(page, demo):
    demo.post("topologies/", {"name": "annex", "text": GOOD})
    page.goto("/topologies/annex/revise/")
    upload(page, "Or upload it", BAD.encode())
    for _ in range(2):
        press(page, "Import and check")
        expect(page.get_by_label("Paste the file")).to_have_value(BAD)
    assert demo.get("topologies/annex/")["revision"] == 1


def test_importing_under_a_name_that_a_pool_uses_asks_first(page, demo):
    demo.post("topologies/", {"name": "wing", "text": GOOD})
    demo.post("pools/", {"name": "wing-pool", "topology": "wing"})
    page.goto("/import-topology/")
    page.get_by_label("Name", exact=True).fill("wing")
    upload(page, "Or upload it", b"SwitchName=new Nodes=n1\n")
    for _ in range(2):
        press(page, "Import and check")
        expect(page.get_by_role("alert")).to_contain_text("The pool wing-pool places jobs by wing")
    assert demo.get("topologies/wing/")["revision"] == 1
    page.get_by_label("Make this revision 2 of wing").check()
    press(page, "Import and check")
    assert demo.get("topologies/wing/")["text"] == "SwitchName=new Nodes=n1\n"


def test_check_again_starts_from_all_the_checks_settings(page, demo):
    log = "ROUTE: split_hostlist: hl=node[1-4] tree_width 4"
    asked = {"targets": "node[1-4]", "route_tree": False, "tree_width": 4, "log": log}
    asked |= {"topology": "ticket-25473-rooted", "slurm_version": "25.11.7"}
    page.goto(f"/route-checks/{demo.post('route-checks/', asked)['id']}/")
    page.get_by_role("link", name="Check again with other settings").click()
    expect(page.get_by_label("RouteTree")).not_to_be_checked()
    values = {"Targets": "node[1-4]", "Tree width": "4", "Slurm version": "25.11.7", "Log": log}
    for label, value in values.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(value)


def test_a_click_on_a_name_opens_a_switch_and_then_a_leafs_nodes(page):
    page.goto("/topologies/demo-campus/")
    for name in ("pod3 ·", "rack080 ·", "cn[3200-3202]"):
        page.locator("#tree + .chart .annotation", has_text=name).click()
    expect(page.locator("#tree + .chart .annotation").last).to_have_text("cn3202")
    expect(page.locator("#trail")).to_contain_text("rack080")


def test_a_failing_upload_is_replaced_and_overlap_is_given_in_percent(page, demo):
    def check():
        page.goto("/datasets/mine/check/")
        expect(page.get_by_label("Overlap allowed (%)")).to_have_value("1")
        page.get_by_label("Sequence length").fill("32")
        press(page, "Check")

    page.goto("/register-dataset/")
    page.get_by_label("Name", exact=True).fill("mine")
    upload(page, "File", b"the same again. " * 1000)
    press(page, "Register")
    check()
    expect(page.locator(".heading .badge")).to_have_text("Found a fault")
    expect(page.locator("main")).to_contain_text("At most 1% of a later split's windows")

    page.goto("/datasets/mine/")
    page.get_by_role("link", name="Replace the file").click()
    upload(page, "File", random.Random(0).randbytes(9000))
    press(page, "Replace")
    expect(page.locator(".lead")).to_contain_text("9,000 bytes")
    check()
    expect(page.locator(".heading .badge")).to_have_text("Passed")


def test_the_replay_charts_ticks_stay_level_and_apart_on_a_phone(page):
    month = 30 * 86_400
    lines = [f"{n} 0 -1 {month} 1 -1 -1 1 {month}{' -1' * 9}" for n in (1, 2)]
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/replays/")
    page.locator("input[type=file]").set_input_files(
        {"name": "t", "mimeType": "", "buffer": "\n".join(["; MaxProcs: 1", *lines]).encode()}
    )
    press(page, "Replay")
    ticks = page.locator("#curves + .chart .xtick text")
    expect(ticks.first).to_be_visible()
    boxes = [tick.bounding_box() for tick in ticks.all()]
    assert len(boxes) >= 3
    assert all(box["height"] < 20 for box in boxes)
    assert all(left["x"] + left["width"] + 8 < right["x"] for left, right in pairwise(boxes))


def test_a_log_that_shows_the_fix_missing_is_not_headed_passed(page, demo):
    network = (DATA / "slurmctld-route.topology.yaml").read_text()
    demo.post("topologies/", {"name": "logged", "text": network})
    page.goto("/topologies/logged/")
    page.get_by_role("link", name="New route check").click()
    page.locator("textarea[name=log]").fill((DATA / "slurmctld-route-legacy.log").read_text())
    press(page, "Check")
    expect(page.locator(".heading .badge").first).to_have_text("Did not pass")
    expect(page.locator(".lead")).to_contain_text("The log shows")


def test_speed_over_time_draws_every_setting(page, demo):
    page.goto("/register-dataset/")
    page.get_by_label("Name", exact=True).fill("swept")
    upload(page, "File", random.Random(0).randbytes(20_000))
    press(page, "Register")
    sweep = {"seq_len": [16, 32, 64], "batch_size": [1, 2, 4]}
    until(
        lambda: demo.api.post("dataset-benchmarks/", json=sweep | {"dataset": "swept"}).is_success,
        "its survey",
    )
    expect(page.locator("#history + .chart .legendtext")).to_have_count(9, timeout=90_000)


def test_a_replay_names_no_winner_among_equals_and_says_what_it_assumed(page, demo):
    demo.post("pools/", {"name": "calm", "executor": "lease"})
    demo.post("nodes/", {"pool": "calm", "name": "rig", "cpus": 1})
    demo.wait_for(lease := demo.post("jobs/", {"pool": "calm"})["id"], "running")
    demo.post(f"jobs/{lease}/finish/")
    page.goto(f"/replays/{demo.post('replays/', {'pool': 'calm'})['id']}/")
    expect(page.locator("main")).to_contain_text("under each policy")
    expect(page.locator("main")).to_contain_text("The policy of calm is strict priority")
    expect(page.locator("main")).to_contain_text("nodes and quotas that the pool had on the day")
