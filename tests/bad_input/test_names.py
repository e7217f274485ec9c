"""Awkward names stay text. test_routes.py holds that for the HTML of every page."""

import csv
import io
import json
import re
import shlex
from importlib.metadata import distribution
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from profiling import stores
from scheduler.executors.slurm import submission
from shunter.cli import app
from shunter.client.connection import Connection
from shunter.common.unix_accounts import own_account
from tests.bad_input import rules
from tests.bad_input.world import ANYTHING, MARKUP, ONE_LINE, TAG
from tests.profiling.builders import line, take
from tests.scheduler.builders import queue
from tests.scheduler.slurm.recorded import recorded_cluster
from tests.support import servers
from tests.support.api import Api

FIGURE = re.compile(r'<script type="application/json">(.*?)</script>')
DRAW = """async (figure) => {
  const plot = document.body.appendChild(document.createElement("div"));
  await Plotly.newPlot(plot, figure.data, {...figure.layout, width: 1200});
  const read = (text) => text.innerHTML.includes("line-through") ? "struck" : text.textContent;
  const texts = () => [...plot.querySelectorAll("text")].map(read);
  const seen = texts();
  for (const [curveNumber, trace] of figure.data.entries()) {
    for (const pointNumber of trace.hovertext?.keys?.() ?? [0]) {
      Plotly.Fx.hover(plot, [{curveNumber, pointNumber}]);
      await new Promise((done) => setTimeout(done, trace.hoverinfo === "skip" ? 0 : 55));
      seen.push(...texts());
    }
  }
  return [...new Set(seen)];
}"""


def test_plotly_draws_them_as_they_are(world, browse):
    client, figures = browse(world.admin), {}
    for url, rule in rules.table(world).items():
        if "GET" in rule and re.match("/(pools|jobs|profiles|topologies|route-checks)/", url):
            found = FIGURE.findall(client.get(url).text)
            named = [each for each in found if re.search("(lt;|u003C)s", each)]
            figures |= {f"{url} {n}": json.loads(each) for n, each in enumerate(named[:3])}
    assert len(figures) > 10

    plotly = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    chromium = servers.chromium()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=chromium, args=servers.CHROMIUM_OPTIONS
        ).new_page()
        page.add_script_tag(path=plotly)
        drawn = page.evaluate(f"(all) => Promise.all(all.map({DRAW}))", [*figures.values()])
    for where, texts in zip(figures, drawn, strict=True):
        assert "struck" not in texts, where
        assert any(MARKUP[:4] in text for text in texts), where
        for text in (text for text in texts if "=1+1" in text):
            shown = re.split(r"…|\.\.\.", text[text.index("=1+1") :])[0]
            assert ONE_LINE.startswith(shown[: len(ONE_LINE)]), where


def test_they_steer_no_terminal_and_run_in_no_spreadsheet(world, monkeypatch):
    api, ids = Api(world.admin), world.ids

    def send(_, method, path, body=None, headers=None):
        answer = api.generic(method, path)
        assert answer.status_code == 200, path
        return answer.getvalue(), answer.headers

    monkeypatch.setattr(Connection, "send", send)
    monkeypatch.setattr("shunter.client.time.sleep", lambda _: None)
    for command in (
        "queue --state all",
        "queue --json",
        f"why {ids['mirrored']}",
        f"profile {ids['in_slurm']}",
    ):
        environment = {"SHUNTER_URL": "http://localhost", "SHUNTER_TOKEN": "x"}
        printed = CliRunner().invoke(app, command, env=environment, color=True).output
        assert re.search(r"\\(x1b|u001b)\[2J\\r\\n", printed), printed
        assert printed.replace("\n", "").isprintable()

    def cells(path):
        text = api.get(path).getvalue().decode()
        return {cell for row in csv.reader(io.StringIO(text, newline="")) for cell in row}

    found = cells("profiles/csv/") | cells(f"profiles/{ids['profile']}/samples/")
    assert {cell for cell in found if "1+1" in cell} == {f"'{ANYTHING}", f"'{ONE_LINE}"}


def test_a_topologys_names_steer_no_terminal():
    text = "SwitchName=\x1bca Nodes=n[1-2]\nSwitchName=b Nodes=\x1bcm[1-2]\n"
    for options in ([], ["--nodes=n1", "--targets=\x1bcx"]):
        result = CliRunner().invoke(app, ["topology", "check", "-", *options], text, color=True)
        assert ("\\x1bc" in result.output, "\x1bc" in result.output) == (True, False)


def test_a_job_of_our_own_is_refused_a_name_with_control_characters(db, owner):
    for name in ("a\nb", "a\x1b[2J", "a\x9b2J"):
        answer = Api(owner).post("jobs/", {"name": name}).json()
        assert answer["name"] == ["Use one line, without control characters."]


def test_they_come_back_from_influxdb_as_they_were_written(db, home, settings, tmp_path):
    tags = {"step": TAG, "host": r"'\ OR\ 1\=1;--", "user": r"a\\,b\=\"c", "task": r"a\b"}
    text = line(**tags) + line(at=1, host=r"a\\\ b")
    run = take(text)
    expected = {track.series for track in stores.current().read(run.key, 0, 2**32)}
    assert (len(expected), ONE_LINE in {series.step for series in expected}) == (2, True)
    with servers.InfluxDB(tmp_path / "influxdb") as server:
        settings.INFLUXDB_URL = f"{server.url}/x%22;%20DROP%20DATABASE%20%22y"
        stores.current.cache_clear()
        take(text)
        assert {track.series for track in stores.current().read(run.key, 0, 2**32)} == expected
        assert stores.current().read(run.key._replace(cluster="x' OR 'a'='a"), 0, 2**32) == []


@pytest.mark.django_db
def test_each_stays_within_its_own_argument_to_sbatch(admin):
    cluster, name = recorded_cluster(admin), f"--wrap=x {ONE_LINE} $(x)"
    script = f"#SBATCH --account={shlex.quote(name)} --wrap=x\ntrue"
    job = queue(cluster.pools.get(name="main"), admin, name=name, command=script, workdir="/ -x\n")
    commands = SimpleNamespace(run=lambda command, *_, **__: command)
    _, *arguments = submission.submit(commands, cluster, job, own_account(), "marker")
    assert {f"--job-name={name}", f"--account={name}", "--chdir=/ -x\n"} <= set(arguments)
    assert all(re.match("--(?!wrap)", each) for each in arguments)
