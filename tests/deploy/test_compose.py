"""docker-compose.yml and the worker's unit. Their commands run as plain processes, in no image."""

import configparser
import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from string import Template

import httpx
import pytest

from shunter.common.roles import Role
from tests.deploy.commands import environment, set_up_at_once, started
from tests.support import servers
from tests.support.service import SHUNTER, free_port, stop_jobs
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
PASSWORD = "a/secret@that:needs?escaping"


def compose_config(folder, dot_env):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text(dot_env)
    command = [servers.program("docker-compose"), "config", "--format=json"]
    return subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    dot_env = f"POSTGRES_PASSWORD={PASSWORD}\nSHUNTER_CLUSTER=lab\n"
    run = compose_config(tmp_path_factory.mktemp("compose"), dot_env)
    assert (run.returncode, run.stderr) == (0, "")
    return json.loads(run.stdout)["services"]


def test_there_is_no_default_secret(tmp_path):
    run = compose_config(tmp_path, "")
    assert (run.returncode, "POSTGRES_PASSWORD" in run.stderr) == (1, True)


def test_only_the_web_port_is_published_and_on_loopback(services):
    ports = [(name, p["host_ip"]) for name, each in services.items() for p in each.get("ports", [])]
    assert ports == [("web", "127.0.0.1")]


def test_images_are_pinned_and_ours_is_not_root(services):
    dockerfile = (ROOT / "Dockerfile").read_text()
    images = [each["image"] for each in services.values() if "build" not in each]
    images += re.findall(r"^FROM (?!base\b)(\S+)", dockerfile, re.MULTILINE)
    assert [image for image in images if not re.search(r":\d+\.\d+", image)] == []
    assert int(re.findall(r"^USER (\d+)", dockerfile, re.MULTILINE)[-1]) > 0


def test_each_role_is_served_once_and_each_lasting_service_is_checked(services):
    commands = [each.get("command") or [] for each in services.values()]
    words = [word for command in commands if "serve" in command for word in command]
    assert {role: words.count(role) for role in Role} == dict.fromkeys(Role, 1)
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["setup"]


def test_the_node_has_no_way_to_the_stores(services):
    node = services["node"]
    assert node["environment"].keys() == {"SHUNTER_URL", "SHUNTER_HOME"}
    mounts = {each["source"]: each.get("read_only", False) for each in node["volumes"]}
    assert mounts == {"node": False, "datasets": True, "join": True}
    near = {name for name, each in services.items() if each["networks"].keys() & node["networks"]}
    assert near == {"node", "web"}
    assert "outside" in services["background"]["networks"]  # The stores' network has no way out.


class LocalService:
    """A service, with folders for its volumes and loopback for the other services' names."""

    def __init__(self, service, folder, addresses):
        self.places = dict(addresses)
        for each in service["volumes"]:
            (volume := folder / each["source"]).mkdir(exist_ok=True)
            self.places[each["target"]] = str(volume)
        self.service = service
        self.arguments = [*map(self.here, service["command"][1:])]
        variables = {name: self.here(text) for name, text in service["environment"].items()}
        self.environment = environment("", **variables)

    def here(self, text):
        known = "|".join(map(re.escape, self.places))
        assert not text.startswith("/") or re.match(known, text), f"{text} is on no volume"
        return re.sub(known, lambda found: self.places[found[0]], text)

    def is_healthy(self):
        _, program, *arguments = self.service["healthcheck"]["test"]
        command = {"python": [sys.executable], "shunter": SHUNTER}.get(program, [program])
        check = [*command, *map(self.here, arguments)]
        return subprocess.run(check, env=self.environment, capture_output=True).returncode == 0


def unit_command(variables):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(ROOT / "deploy" / "shunter-worker.service")
    service = unit["Service"]
    # The test signals the worker alone, which is what systemd does only in this mode.
    assert service["KillMode"] == "process"
    variables = dict(each.split("=") for each in service["Environment"].split()) | variables
    variables["SHUNTER_CGROUP"] = ""  # This machine may have a real worker, whose subtree that is.
    return Template(service["ExecStart"]).substitute(variables).split()[1:], variables


@pytest.mark.xdist_group("deploy")
def test_the_same_commands_run_a_profiled_job(services, new_database, tmp_path):
    with ExitStack() as stack:
        port, log = free_port(), tmp_path / "log"
        limits = services["influxdb"]["environment"].items()
        settings = {name.removeprefix("INFLUXDB_").lower(): value for name, value in limits}
        influx = stack.enter_context(servers.InfluxDB(tmp_path / "influxdb", **settings))
        addresses = {
            "postgresql://shunter@postgres:5432/shunter": new_database(),
            "redis://redis:6379/0": stack.enter_context(servers.redis()),
            "http://influxdb:8086": influx.url,
            "web:8000": f"127.0.0.1:{port}",
            "0.0.0.0": "127.0.0.1",
            "8000": str(port),
        }
        ours = {
            n: LocalService(each, tmp_path, addresses)
            for n, each in services.items()
            if "build" in each
        }
        setup, node = ours.pop("setup"), ours.pop("node")

        # Beside one on another machine, with which it shares only the database.
        elsewhere = setup.environment | {"SHUNTER_HOME": str(tmp_path / "elsewhere")}
        set_up_at_once((setup.arguments, setup.environment), (["setup"], elsewhere))

        assert (ours["web"].is_healthy(), node.is_healthy()) == (False, False)
        for each in ours.values():
            stack.enter_context(started(each.arguments, each.environment, log))
        until(ours["web"].is_healthy, "web", every_s=0.5)
        stack.callback(stop_jobs, Path(node.environment["SHUNTER_HOME"]))
        stack.enter_context(started(node.arguments, node.environment, log))
        until(node.is_healthy, "the node to join")

        token = (tmp_path / "data" / "token").read_text()
        headers = {"Authorization": f"Bearer {token}", "Host": "web:8000"}
        api = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1/", trust_env=False, timeout=60)
        stack.enter_context(api).headers.update(headers)

        def get(path):
            return api.get(path).raise_for_status().json()

        def submit(command, **fields):
            body = {"pool": "default", "command": command, **fields}
            return f"jobs/{api.post('jobs/', json=body).raise_for_status().json()['id']}/"

        job = submit("shunter step -- sleep 1.2", profile_interval_s=1)
        upload = {"data": {"name": "text"}, "files": {"file": bytes(range(256)) * 99}}
        api.post("datasets/", **upload).raise_for_status()
        until(lambda: get(job)["state"] == "succeeded", "the job")
        until(lambda: len(api.get(f"{job}profile/").json().get("steps", [])) == 2, "its profile")
        assert influx.ask("SELECT RSS FROM task WHERE cluster = 'lab' AND step = '0'")
        until(lambda: get("datasets/text/")["sha256"], "the background worker")
        assert Path(get("datasets/text/")["path"]).parent == tmp_path / "datasets"

        for name, each in ours.items():
            until(each.is_healthy, name, every_s=0.5)

        # A second machine, under the unit's command, restarted in the middle of a job.
        far, go = tmp_path / "far", tmp_path / "go"
        stack.callback(stop_jobs, far)
        arguments, variables = unit_command(
            {
                "SHUNTER_HOME": str(far),
                "SHUNTER_URL": node.environment["SHUNTER_URL"],
                "SHUNTER_JOIN_TOKEN": (tmp_path / "join" / "token").read_text().strip(),
                "SHUNTER_WORKER_OPTIONS": "--node far --label far",
            }
        )
        with started(arguments, environment(far, **variables), log):
            until(lambda: "far is a node of" in log.read_text(), "the second machine")
            job = submit(f"echo once; until test -e {go}; do sleep 0.05; done", labels=["far"])
            until(lambda: api.get(f"{job}log/").text, "its job")
        with started(arguments, environment(far, **variables), log):
            go.touch()
            until(lambda: get(job)["state"] == "succeeded", "its job to end")
        assert api.get(f"{job}log/").text == "once\n"
