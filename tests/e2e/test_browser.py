"""The demo in Chromium. Any console error fails a test."""

import random
import re

import pytest
from playwright.sync_api import expect

from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("browser")


def wait_for_a_refresh(page):
    for _ in range(2):
        with page.expect_request_finished(lambda request: "hx-request" in request.headers):
            pass


def test_submit_see_it_blocked_cancel_the_blocker_and_see_it_run(page, demo):
    [blocker] = demo.get("jobs/?q=long-count")["results"]
    demo.wait_for(blocker["id"], "running")

    page.get_by_role("link", name="Submit a job").click()
    page.get_by_label("Name", exact=True).fill("mine")
    page.get_by_label("Command").fill("echo $((6 * 7))\necho done")
    page.get_by_label("Priority").fill("7")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(".lead")).to_contain_text("first in line, but needs 1 CPU, 0 are free")
    mine = page.url

    page.goto("/pools/default/")
    expect(page.locator("#blocked-by + .chart")).to_contain_text(re.compile("long-count.*mine"))
    page.goto(mine)
    page.locator("#chain").get_by_role("link", name="demo-long-count").click()
    expect(page.locator(".output")).to_contain_text("step 2 of 900")
    page.get_by_role("button", name="Cancel job").click()
    expect(page.locator("#heading .badge")).to_have_text("Cancelled")

    page.goto(mine)
    expect(page.locator(".lead")).to_contain_text("It succeeded")
    expect(page.locator(".output")).to_have_text("42\ndone")


def test_the_charts_show_the_tiers_and_lead_to_a_job(page):
    page.goto("/pools/gpu-testbed/")
    graph, lanes = page.locator("#blocked-by + .chart"), page.locator("#lanes + .chart")
    expect(graph).to_contain_text("8 more jobs")
    expect(lanes).to_contain_text("Set aside")
    assert lanes.locator(".nsewdrag").bounding_box()["width"] > lanes.bounding_box()["width"] * 0.7
    graph.locator(".trace", has_text="thesis").locator(".point").click(force=True)
    expect(page.get_by_role("heading", level=1)).to_contain_text("thesis-ablation")
    expect(page.locator(".sum")).to_have_text("0 asked + 4 from aging = 4 effective")


def test_a_live_refresh_keeps_filters_focus_scroll_and_zoom(page, demo):
    page.goto("/pools/gpu-testbed/")
    page.get_by_role("searchbox").fill("sweep-1")
    expect(page.locator("#job-table tbody tr")).to_have_count(3)
    assert "q=sweep-1" in page.url

    lanes = page.locator("#lanes + .chart")
    lanes.locator(".nsewdrag").scroll_into_view_if_needed()
    box = lanes.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 250, box["y"] + 50, steps=5)
    page.mouse.up()
    link = page.locator("#job-table").get_by_role("link", name="sweep-11")
    link.focus()
    view = "chart => [scrollY, chart.layout.xaxis.range]"
    before = lanes.evaluate(view)
    assert before[0] > 0 < before[1][0]

    demo.submit("", pool="gpu-testbed", name="sweep-1-more", gpus=1)
    expect(page.locator("#job-table tbody tr")).to_have_count(4)
    expect(lanes).to_contain_text("13 jobs")
    expect(link).to_be_focused()
    assert lanes.evaluate(view) == before


def open_with_the_clock_stopped(page, demo, pool):
    """Returns the page's refreshes, to which more are added only as the test runs its clock."""
    demo.post("pools/", {"name": pool, "executor": "lease"})
    refreshes = []
    page.on("request", lambda request: "hx-request" in request.headers and refreshes.append(1))
    page.clock.install(time=0)
    page.clock.pause_at(1)
    page.goto(f"/pools/{pool}/")
    return refreshes


def run_clock(page, seconds):
    for _ in range(seconds):
        page.clock.run_for(1000)
        page.wait_for_timeout(300)
        expect(page.locator("#poller.htmx-request")).to_have_count(0)


def test_a_page_asks_again_only_when_it_is_told_of_a_change(page, demo):
    with page.expect_websocket() as opened:
        refreshes = open_with_the_clock_stopped(page, demo, "told")
    run_clock(page, 4)
    refreshes.clear()
    run_clock(page, 5)
    assert refreshes == []
    with opened.value.expect_event("framereceived"):
        demo.submit("", pool="told", name="news", held=True)
    run_clock(page, 3)
    expect(page.locator("#job-table")).to_contain_text("news")


def test_a_page_polls_where_websockets_do_not_pass(page, demo):
    page.route_web_socket("**/changes/**", lambda socket: socket.close())
    refreshes = open_with_the_clock_stopped(page, demo, "polled")
    run_clock(page, 2)
    demo.submit("", pool="polled", name="news", held=True)
    until(lambda: run_clock(page, 1) or "news" in page.inner_text("#job-table"), "the job")
    assert page.evaluate("Date.now()") < 15_000
    assert refreshes


def test_live_output_follows_its_end_until_the_reader_scrolls_up(page, demo):
    job_id = demo.submit("seq 200; while echo more; do sleep 0.2; done", priority=99)
    for job in demo.get("jobs/?pool=default&state=running")["results"]:
        if job["id"] != job_id:
            demo.api.post(f"jobs/{job['id']}/cancel/")
    page.goto(f"/jobs/{job_id}/")
    output = page.locator(".output")
    expect(output).to_contain_text("more")
    wait_for_a_refresh(page)
    assert output.evaluate("box => box.scrollHeight - box.scrollTop - box.clientHeight") < 2
    output.evaluate("box => box.scrollTop = 100")
    length = len(output.inner_text())
    wait_for_a_refresh(page)
    assert len(output.inner_text()) > length
    assert output.evaluate("box => box.scrollTop") == 100
    demo.post(f"jobs/{job_id}/cancel/")


def test_the_pools_page_gives_the_command_that_joins_a_machine(page, demo):
    page.goto("/pools/default/")
    page.get_by_role("button", name="Add a machine").click()
    line = rf"SHUNTER_URL={demo.url} SHUNTER_JOIN_TOKEN=\w+ shunter worker --pool default"
    job_id = demo.submit("true", name="seen-after-a-refresh", held=True)
    expect(page.locator("#job-table")).to_contain_text("seen-after-a-refresh")
    demo.post(f"jobs/{job_id}/cancel/")
    expect(page.locator("#join-line pre")).to_have_text(re.compile(line))


def test_import_a_topology_see_its_fallback_and_adopt_the_fixed_file(page):
    page.get_by_role("link", name="Topology").click()
    page.get_by_role("link", name="Import a file").click()
    page.get_by_label("Name", exact=True).fill("hall")
    text = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\n"
    page.get_by_label("Paste the file").fill(text + "SwitchName=top Switches=a,c")
    page.get_by_role("button", name="Import and check").click()
    expect(page.locator("tr.marked")).to_contain_text(
        re.compile("top Switches=a,c.*not declared", re.S)
    )
    page.get_by_label("Paste the file").fill(text)
    page.get_by_role("button", name="Import and check").click()
    expect(page.locator("#checks")).to_contain_text("Passed")

    page.get_by_role("link", name="New route check").click()
    page.get_by_label("Slurm version").fill("25.11.7")
    page.get_by_role("button", name="Check").click()
    expect(page.locator(".lead")).to_contain_text("one message per node for 8 nodes")
    expect(page.locator("#tree + .chart")).to_contain_text("Fallback: a message per node")
    expect(page.locator("#widths + .chart")).to_contain_text("Hops")
    page.get_by_role("button", name="Make it the next revision").click()
    expect(page.locator(".lead")).to_contain_text("Slurm would accept this file")


def test_a_click_drills_down_into_ten_thousand_nodes(page, demo):
    check = demo.get("topologies/demo-campus/")["route_check"]
    page.goto(f"/route-checks/{check}/")
    chart = page.locator("#tree + .chart")
    expect(chart).to_contain_text("cn0000 (pod0) +999")
    chart.locator(".trace:has(.point)").nth(1).locator(".point").first.click(force=True)
    expect(chart).to_contain_text("cn0040 (rack001) +39")
    expect(page.locator("#trail")).to_contain_text("Controller › cn0000")


def test_no_sentence_about_a_waiting_job_has_a_fields_or_a_plugins_name(page, demo):
    queued = demo.get("jobs/?state=queued")["results"]
    by_reason = {job["reason"]["code"]: job for job in queued if job["reason"]}
    assert "priority" in by_reason
    for path in ["/jobs/", *(f"/jobs/{job['id']}/" for job in by_reason.values())]:
        page.goto(path)
        text = page.locator("main").inner_text()
        assert re.findall(r"\w+Scheduler:|\b[a-z_]+_(?:s|mb|id|before)\b", text) == [], path


def test_a_click_applies_a_suggestion_and_the_job_starts_in_the_gap(page):
    page.goto("/pools/training/")
    timeline = page.locator("#timeline + .chart")
    expect(timeline).to_contain_text(re.compile("pretrain-7b.*scale-up.*evaluate"))
    page.locator("#job-table").get_by_role("link", name="distil").click()
    expect(page.locator(".lead")).to_contain_text("it would use the room that is reserved for")
    page.get_by_role("button", name="Apply: it starts now with a limit of 5 hours").click()
    expect(page.locator("#heading .badge")).to_have_text("Running")
    expect(page.locator("#network + .chart")).to_contain_text("leaf3 · 2 of 4 nodes")


def test_the_submit_form_previews_the_start_and_fills_in_a_suggestion(page):
    page.goto("/submit/?pool=training")
    expect(page.locator("#preview")).to_contain_text("It would")
    page.get_by_label("Time limit").fill("600")
    page.get_by_label("GPUs per node").fill("9")
    expect(page.locator("#preview")).to_contain_text("can never")
    page.get_by_role("button", name="Use: it starts now with 8 GPUs").click()
    expect(page.get_by_label("GPUs per node")).to_have_value("8")
    expect(page.locator("#preview")).to_contain_text("It would start now")


def test_a_replay_draws_each_policy_up_to_the_longest_wait(page):
    page.goto("/replays/1/")
    expect(page.locator(".chart .scatterlayer .trace")).to_have_count(4)
    expect(page.locator(".chart .xaxislayer-above")).to_contain_text(re.compile("1 min.*1 h.*1 d"))


def test_the_demos_month_fills_usage_and_history_and_leads_to_more_nodes(page):
    page.goto("/usage/")
    expect(page.locator(".lead")).to_contain_text("Demo data")
    expect(page.locator(".chart .barlayer")).to_have_count(4)
    page.goto("/pools/training/history/")
    expect(page.locator(".lead")).to_contain_text("for lack of GPUs")
    page.get_by_role("button", name="Try more nodes like gpu09").click()
    expect(page.locator(".lead")).to_contain_text("with 4 more nodes", timeout=60_000)


def test_every_page_fits_a_phone(page, demo):
    check = demo.get("topologies/demo-campus/")["route_check"]
    names = ("pretrain-7b", "ablation", "demo-two-steps")
    named = [demo.get(f"jobs/?q={name}")["results"][0] for name in names]
    page.set_viewport_size({"width": 390, "height": 800})
    pools = [
        "/",
        "/pools/gpu-testbed/",
        "/pools/default/",
        "/pools/default/settings/",
        "/new-pool/",
    ]
    topology = [
        "/topologies/",
        "/topologies/demo-campus/",
        f"/route-checks/{check}/",
        "/import-topology/",
    ]
    for path in [
        *pools,
        "/jobs/",
        "/jobs/1/",
        "/jobs/12/",
        *(f"/jobs/{job['id']}/" for job in named),
        *("/replays/", "/replays/1/", "/replays/2/", "/usage/", "/pools/training/history/"),
        *("/pools/training/", "/pools/training/limits/"),
        *(f"/profiles/{page}" for page in ("", "1/", "waste/", "compare/?run=2&run=3")),
        *(f"/datasets/{page}" for page in ("", "demo-yard-log/", "demo-yard-log/batch/")),
        *("/datasets/demo-yard-tokens/", "/datasets/demo-yard-tokens/batch/"),
        *("/dataset-checks/2/", "/dataset-benchmarks/1/"),
        "/submit/",
        "/tokens/",
        *topology,
    ]:
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path


def test_the_header_and_the_wide_tables_fit_at_widths_in_between(page):
    widest = "Math.max(...[...document.querySelectorAll('body, table')].map(e => e.scrollWidth))"
    for path in ("/jobs/", "/profiles/"):
        page.goto(path)
        for width in range(400, 1400, 50):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(widest) <= width, (path, width)


def test_the_api_reference_opens_with_no_outside_host(page):
    page.goto("/api/docs/")
    expect(page.get_by_text("/api/v1/arrays/{id}/cancel/")).to_be_visible()
    last = page.get_by_text("/api/v1/write-tokens/{id}/").first  # It draws only what is in view.
    until(lambda: page.mouse.wheel(0, 2000) or last.is_visible(), "the last route", timeout_s=30)


def test_watch_a_profile_grow_zoom_into_it_and_resubmit_as_advised(page, demo):
    for job in demo.get("jobs/?pool=default&state=active")["results"]:
        demo.api.post(f"jobs/{job['id']}/cancel/")
    page.goto(f"/jobs/{demo.submit('sleep 6', memory_mb=2048)}/")
    expect(page.locator("#use")).to_contain_text("so far it has held at most")
    expect(page.locator("#memory-chart + .chart .legend")).to_contain_text("Asked for")
    page.get_by_role("link", name="Open the whole profile").click()
    page.get_by_role("button", name="Resubmit with 32 MB").click()
    expect(page.locator("#facts")).to_contain_text("1 CPU, 32 MB")

    page.goto("/profiles/?q=pretrain")
    page.get_by_role("link", name="pretrain-1b").click()
    page.get_by_label("One line for each").select_option("task")
    expect(page.locator("#cpu-chart + .chart .legend")).to_contain_text("Step 0, task 3")
    box = page.locator("#memory-chart + .chart").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 150)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 150, steps=5)
    page.mouse.up()
    expect(page.get_by_role("link", name="Show the whole run")).to_be_visible()
    start, end = page.locator("#cpu-chart + .chart").evaluate("plot => plot.layout.xaxis.range")
    assert 2 < start < end < 12

    page.goto("/profiles/?name=vision-finetune")
    for box in page.get_by_role("checkbox", name="Compare").all():
        box.check()
    page.get_by_label("Search").fill("finetune")  # The table is swapped, and keeps its ticks.
    expect(page.get_by_role("link", name="Export CSV")).to_have_attribute(
        "href", re.compile("q=finetune")
    )
    page.get_by_role("button", name="Compare the ticked").click()
    page.get_by_label("What to compare").select_option("gpu")
    expect(page.locator(".chart .ytitle")).to_have_text("GPUs")
    expect(page.locator(".chart .scatterlayer .trace")).to_have_count(2)


def test_upload_a_corpus_check_it_and_look_at_a_batch(page, tmp_path):
    (tmp_path / "corpus").write_bytes(random.Random(0).randbytes(50_000))
    page.get_by_role("link", name="Datasets").click()
    page.get_by_role("link", name="Register a corpus").click()
    page.get_by_label("Name").fill("noise")
    page.get_by_label("File").set_input_files(tmp_path / "corpus")
    page.get_by_role("button", name="Register").click()
    expect(page.locator("#histogram + .chart .legend")).to_contain_text("val")
    page.get_by_role("link", name="Check", exact=True).click()
    page.get_by_role("button", name="Check").click()
    expect(page.locator(".lead")).to_contain_text("The loader samples noise correctly")

    page.get_by_role("link", name="noise").click()
    page.get_by_role("link", name="Look at a batch").click()
    page.get_by_label("Step").fill("7")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".lead")).to_contain_text("Step 7 of the epoch's 5,617")
