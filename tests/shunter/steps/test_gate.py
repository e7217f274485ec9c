import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from shunter.node import gate
from shunter.node.gate import Gate, Request


@pytest.fixture
def door(tmp_path):
    local = socket.create_server(f"\0{tmp_path}"[-100:].rjust(101, "\0"), family=socket.AF_UNIX)
    yield (door := Gate("secret", local, is_public=True))
    door.close()


def served(door, caller):
    """Returns the calls that the gate accepts while the caller runs, and the caller's future."""
    calls = []
    with ThreadPoolExecutor() as pool:
        future = pool.submit(caller, ("127.0.0.1", door.port))
        while not future.done():
            calls += filter(None, map(door.receive, select.select(door.sockets, [], [], 0.01)[0]))
    return calls, future


def test_a_caller_with_the_secret_gets_through_past_silent_ones(door):
    with socket.create_connection(("127.0.0.1", door.port)):
        [call], future = served(door, lambda address: gate.call(address, "secret", Request.RUNNER))
    with call.connection, future.result() as connection:
        connection.send(b"order")
        assert (call.request, call.connection.recv(9)) == (Request.RUNNER, b"order")


def test_a_caller_from_another_job_starts_nothing(door):
    calls, future = served(door, lambda address: gate.call(address, "other", Request.RUNNER))
    assert (calls, type(future.exception()), door.unproven) == ([], ConnectionError, {})


def test_a_caller_tells_nothing_to_a_port_that_lacks_the_secret():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        future = pool.submit(gate.call, listener.getsockname(), "secret", Request.RUNNER)
        with listener.accept()[0] as stranger:
            stranger.sendall(bytes(gate.NONCE_BYTES + gate.PROOF_BYTES))
            assert "does not belong" in str(future.exception())
