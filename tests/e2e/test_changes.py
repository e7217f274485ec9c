"""A real server tells its listeners of changes."""

import itertools
import json
from contextlib import ExitStack, closing

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from shunter.cli.jobs.listener import Listener
from shunter.client import Client
from tests.support.waiting import until

POOL_NUMBERS = itertools.count()


def listen(service, path, **options):
    url = f"ws://127.0.0.1:{service.port}/api/v1/changes/{path}"
    headers = {"Authorization": service.api.headers["Authorization"]}
    return connect(url, additional_headers=headers, proxy=None, **options)


def until_silent(listener):
    with pytest.raises(TimeoutError):
        list(map(listener.recv, [1] * 20))


@pytest.fixture
def new_pool(service):
    def make():
        name = f"watched{next(POOL_NUMBERS)}"
        service.post("pools/", {"name": name, "executor": "lease"})
        return name

    return make


def test_a_pools_listener_hears_of_that_pool_alone(service, new_pool):
    busy, quiet = new_pool(), new_pool()
    with listen(service, f"pools/{busy}/") as of_busy, listen(service, "") as of_all:
        with listen(service, f"pools/{quiet}/") as of_quiet:
            assert all(each.recv(30) for each in (of_busy, of_quiet, of_all))
            until_silent(of_quiet)
            until_silent(of_busy)
            job = service.submit("", pool=busy, held=True)
            assert of_busy.recv(30)
            assert of_all.recv(30)
            with pytest.raises(TimeoutError):
                of_quiet.recv(1)
        service.post(f"jobs/{job}/cancel/")


def test_listeners_hold_none_of_the_servers_threads(service, new_pool):
    pool = new_pool()
    with ExitStack() as stack:
        listeners = [stack.enter_context(listen(service, f"pools/{pool}/")) for _ in range(40)]
        assert all(each.recv(30) for each in listeners)
        assert service.api.delete(f"pools/{pool}/").is_success
        for each in listeners:
            until(lambda each=each: json.loads(each.recv(30)) is None, "news of the deletion")


def test_another_sites_page_may_not_listen(service):
    with pytest.raises(InvalidStatus, match="403"), listen(service, "", origin="http://a.invalid"):
        pass
    with listen(service, "", origin=service.url) as own:
        assert own.recv(30)


def test_a_follower_is_told_of_output_without_reading_the_job_again(service, tmp_path):
    go = tmp_path / "go"
    job = service.submit(f"until [ -e {go} ]; do sleep .1; done; echo four; exec sleep 600")
    service.wait_for(job, "running")
    [attempt] = service.get(f"jobs/{job}/attempts/")["results"]
    client = Client(service.url, (service.home / "token").read_text())
    with closing(Listener(client, job)) as listener:
        assert listener.wait(poll_s=1.1) is None  # It polls at first,
        assert listener.wait(poll_s=600) is None  # and then connects, and may have missed a change.
        go.touch()
        assert listener.wait(poll_s=600) == {attempt["id"]: 5}
        service.post(f"jobs/{job}/cancel/")
        assert listener.wait(poll_s=600) is None
    service.wait_for(job, "cancelled")
