import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from shunter.channels.link import Link


def test_both_streams_arrive_whole_over_channels_that_keep_breaking():
    rng = random.Random(1)
    sent = [rng.randbytes(3 << 20), rng.randbytes(2 << 20)]
    users, inner = zip(*(socket.socketpair() for _ in sent), strict=True)
    links, breaks = list(map(Link, inner)), 0

    def copy_some(source, target, size):
        with suppress(OSError):
            while size > 0 and (data := source.recv(min(size, 4096))):
                target.sendall(data)
                size -= len(data)
        for each in (source, target):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    with ThreadPoolExecutor(8) as pool:
        for user, data in zip(users, sent, strict=True):
            pool.submit(user.sendall, data)
        readers = [
            pool.submit(u.makefile("rb").read, len(d))
            for u, d in zip(users, sent[::-1], strict=True)
        ]
        while not all(reader.done() for reader in readers):
            (left, near), (far, right) = socket.socketpair(), socket.socketpair()
            carrying = [pool.submit(links[0].carry, left), pool.submit(links[1].carry, right)]
            with near, far:
                copying = [
                    pool.submit(copy_some, source, target, rng.randint(1, 400_000))
                    for source, target in ((near, far), (far, near))
                ]
                while not all(each.done() for each in copying):
                    if all(reader.done() for reader in readers):
                        copy_some(near, far, 0)
                    with suppress(TimeoutError):
                        copying[0].result(0.01)
            assert [each.result() for each in carrying] == [False, False]
            breaks += 1
    assert [reader.result() for reader in readers] == sent[::-1]
    assert breaks > 5
