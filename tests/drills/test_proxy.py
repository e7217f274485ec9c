"""The drills' proxy really does what each mode says."""

import socket

import pytest

from drills.proxy import Mode, Proxy
from tests.support.waiting import until


@pytest.fixture
def link():
    """A proxy, and the node's and the server's end of a connection through it."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Proxy(listener.getsockname()[1]) as proxy,
        socket.create_connection(proxy.server_address) as node,
        listener.accept()[0] as server,
    ):
        yield proxy, node, server


def passes(sender, receiver, data):
    sender.sendall(data)
    return receiver.recv(100) == data


def test_refusing_closes_open_and_new_connections(link):
    proxy, node, server = link
    assert passes(node, server, b"report")
    proxy.switch_to(Mode.REFUSE)
    node.sendall(b"report")
    assert node.recv(100) == server.recv(100) == b""
    with socket.create_connection(proxy.server_address) as later:
        assert later.recv(100) == b""


def test_hanging_swallows_requests(link):
    proxy, node, server = link
    proxy.switch_to(Mode.HANG)
    node.sendall(b"report")
    node.shutdown(socket.SHUT_WR)
    assert server.recv(100) == b""


def test_dropping_passes_the_request_and_not_the_reply(link):
    proxy, node, server = link
    proxy.switch_to(Mode.DROP_REPLIES)
    assert passes(node, server, b"report")
    server.sendall(b"reply")
    node.settimeout(0.2)
    with pytest.raises(TimeoutError):
        node.recv(100)


def test_delaying_holds_a_reply_with_a_job_until_the_mode_changes(link):
    proxy, node, server = link
    proxy.switch_to(Mode.DELAY_LAUNCHES)
    assert passes(server, node, b"no job")
    server.sendall(b'"script"')
    until(lambda: proxy.delayed)
    with pytest.raises(BlockingIOError):
        node.recv(100, socket.MSG_DONTWAIT)
    proxy.switch_to(Mode.OPEN)
    assert node.recv(100) == b'"script"'
