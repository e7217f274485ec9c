"""Deleting and duplicating the messages that wait in a broker."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from redis import Redis


@dataclass(frozen=True)
class RedisBroker:
    url: str

    def waiting(self) -> list[tuple[bytes, bytes]]:
        with self._connect() as redis:
            queues = list(redis.scan_iter(_type="list"))
            return [(queue, each) for queue in queues for each in redis.lrange(queue, 0, -1)]

    def listeners(self) -> int:
        with self._connect() as redis:
            return sum(client["cmd"] == "brpop" for client in redis.client_list())

    def flush(self) -> None:
        with self._connect() as redis:
            redis.flushall()

    def duplicate(self) -> None:
        with self._connect() as redis:
            for queue, message in self.waiting():
                redis.lpush(queue, message)

    def _connect(self) -> Any:
        return Redis.from_url(self.url)


@dataclass(frozen=True)
class FolderBroker:
    folder: Path

    def waiting(self) -> list[Path]:
        return list(self.folder.glob("*/*.json"))

    def flush(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def duplicate(self) -> None:
        for message in self.waiting():
            with suppress(FileNotFoundError):
                message.with_stem(f"{message.stem}-again").hardlink_to(message)
