"""A service with a real SMTP server, webhook receiver and OpenID provider, used from a laptop."""

import re
import shutil
import stat
from contextlib import ExitStack, suppress

import oidc_provider_mock
import pytest
import standardwebhooks
from playwright.sync_api import expect

from drills.process_tree import children_with
from shunter.common.unix_accounts import own_account
from tests.e2e.test_client import Shell
from tests.support.receivers import smtp_server, webhook_receiver
from tests.support.service import Service, clean_environment
from tests.support.waiting import until

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("team")]
CLAIMS = {"preferred_username": "researcher", "email": "r@shunter.test", "groups": ["vision"]}
BATCH_SCRIPT = """#!/bin/bash
#SBATCH --output=out.txt
srun cat data/input.txt
ls secret.log
echo "$(hostname) $HOME $ONLY_HERE"
"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder, person = (
        tmp_path_factory.mktemp("team"),
        oidc_provider_mock.User(sub="s1", claims=CLAIMS),
    )
    with ExitStack() as stack:
        inbox = stack.enter_context(smtp_server())
        provider = stack.enter_context(
            oidc_provider_mock.run_server_in_thread(user_claims=[person])
        )
        settings = {"EMAIL_URL": inbox.url, "no_proxy": "*", "SHUNTER_CPU_LOCK_DIR": str(folder)}
        settings |= {"SHUNTER_OIDC_CLIENT_ID": "shunter", "SHUNTER_OIDC_CLIENT_SECRET": "hush"}
        settings["SHUNTER_OIDC_ISSUER"] = f"http://localhost:{provider.server_port}"
        service = stack.enter_context(Service(folder, "--cpus=2", **settings).migrated())
        service.inbox = inbox
        yield service
        assert "Traceback" not in service.log, service.log


@pytest.fixture
def laptop(team, tmp_path):
    """A shell whose home and programs the nodes do not have."""
    (folder := tmp_path / "project").mkdir()
    shell, git = Shell(team, folder), shutil.which("git")
    (tmp_path / "git").symlink_to(git)
    shell.variables = clean_environment() | {"PATH": str(tmp_path), "ONLY_HERE": "laptop"}
    shell.variables |= dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(tmp_path))
    shell.variables["no_proxy"] = "*"
    yield shell
    shell.kill_all()


def log_in(laptop, team, browser, sign_in):
    login = laptop.start("login", team.url)
    code, link = re.findall(r"code (\w+) at (\S+)", login.stdout.readline())[0]
    with browser.new_page() as page:
        page.route(lambda url: not re.match(r"http://(localhost|127)", url), lambda r: r.abort())
        page.goto(link)
        sign_in(page)
        expect(page.get_by_text(code, exact=True)).to_be_visible()
        page.get_by_role("button", name="Approve").click()
        return login.communicate(timeout=60)[0]


def test_a_newcomer_signs_on_in_chromium_and_approves_a_login(team, laptop, browser, tmp_path):
    def at_the_provider(page):
        page.get_by_role("link", name="Use single sign-on").click()
        page.get_by_role("button", name="s1").click()

    assert "as researcher" in log_in(laptop, team, browser, at_the_provider)
    assert stat.S_IMODE((tmp_path / "shunter/logins.json").stat().st_mode) == 0o600
    assert team.get("users/researcher/")["groups"] == ["vision"]

    laptop.run("submit", "--cpus=999", "true")
    [mail] = until(lambda: [m for m in team.inbox.messages if m.recipients == ["r@shunter.test"]])
    assert "can never start" in mail["Subject"]

    stored = (tmp_path / "shunter/logins.json").read_text()
    laptop.run("logout")
    (tmp_path / "shunter/logins.json").write_text(stored)
    assert "from `shunter login`" in laptop.run("queue", status=1)[1]


def test_a_laptop_submits_without_its_files_or_with_its_folder(team, laptop, browser):
    def with_a_password(page):
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(team.password)
        page.keyboard.press("Enter")

    log_in(laptop, team, browser, with_a_password)
    home = own_account().pw_dir
    out, _ = laptop.run("submit", "--wait", "--env=A=1", "hostname >&2 && echo $PWD $A $ONLY_HERE")
    assert out.splitlines()[-1] == f"{home} 1"

    files = {"job.sh": BATCH_SCRIPT, "data/input.txt": "input\n", ".gitignore": "*.log"}
    (laptop.folder / "data").mkdir()
    for name, text in (files | {"secret.log": ""}).items():
        (laptop.folder / name).write_text(text)
    job = laptop.json("submit", "--upload", "job.sh")
    folder = laptop.folder.joinpath(home, "shunter-uploads", job["upload"])
    try:
        team.wait_for(job["id"], "succeeded")
        given, missing, last = (folder / "out.txt").read_text().splitlines()
        assert (given, "No such file" in missing, last.split()[1:]) == ("input", True, [home])
        fetch = ("tar", "-C", f"shunter-uploads/{job['upload']}", "-c", "data")
        assert "data/input.txt" in laptop.run("shell", *fetch)[0]
        again, warning = laptop.run("resubmit", job["id"])
        assert "the earlier job's folder" in warning
        team.wait_for(int(again), "succeeded")
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.parent.rmdir()


def test_users_are_imported_and_deactivated_by_command(team, tmp_path):
    shell = Shell(team, tmp_path)
    (tmp_path / "users.csv").write_text("Username;E-mail\r\nu1;u1@shunter.test\r\n", "utf-8-sig")
    assert "Made 1 user" in shell.run("users", "import", "--invite", "users.csv")[0]
    [mail] = until(lambda: [m for m in team.inbox.messages if m.recipients == ["u1@shunter.test"]])
    assert f"{team.url}/password/set/" in mail.get_content()
    shell.run("users", "deactivate", "u1")
    assert not team.get("users/u1/")["is_active"]


def test_killing_the_sender_loses_nothing(team):
    with webhook_receiver() as receiver:
        hook = team.post("webhooks/", {"url": receiver.url, "events": ["job.ended"]})
        receiver.answers.clear()
        ids = [team.submit("true") for _ in range(3)]
        [cut_off] = until(lambda: list(receiver.requests))
        [sender] = children_with(team.process.pid, "notifications")
        sender.kill()
        ids.append(team.submit("true"))
        receiver.answers.set()

        def all_are_sent():
            deliveries = team.get(f"webhooks/{hook['id']}/deliveries/")["results"]
            return [each["state"] for each in deliveries] == ["sent"] * 4

        until(all_are_sent, every_s=0.5)
    verify = standardwebhooks.Webhook(hook["secret"]).verify
    told = {
        each.headers["webhook-id"]: verify(each.body, each.headers) for each in receiver.requests
    }
    assert sorted(each["data"]["job"]["id"] for each in told.values()) == ids
    repeats = [each.body for each in receiver.requests if each.body == cut_off.body]
    assert len(repeats) == 2
