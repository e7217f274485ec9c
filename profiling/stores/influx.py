"""Samples in InfluxDB, in Slurm's grouped schema."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from influxdb_client.client.write.point import Point

from core.batches import batches
from profiling.series.lines import EARLIEST, LATEST
from profiling.series.schema import TASK, Batch, JobKey, Series
from profiling.series.tracks import Track, merge_by_task
from profiling.stores.influx_server import InfluxServer, NoDatabase

log = logging.getLogger(__name__)

POINTS_PER_WRITE = 5000
IDENTIFIER, STRING = '"', "'"
TEXT_TAGS = ("step", "host", "task", "sluid", "uid", "user")


class InfluxStore:
    def __init__(
        self, server: InfluxServer, keep_days: int = 0, untagged_cluster: str | None = None
    ) -> None:
        """`untagged_cluster` is stored without a `cluster` tag. With two such, jobs would mix."""
        self.server = server
        self.keep_days = keep_days
        self.untagged_cluster = untagged_cluster

    def write(self, batch: Batch) -> dict[JobKey, str]:
        by_job: defaultdict[JobKey, list[Point]] = defaultdict(list)
        for series, points in batch.items():
            tags = self._tags(series)
            by_job[series.key] += (
                Point.from_dict(
                    {"measurement": series.measurement, "tags": tags, "fields": fields, "time": at},
                    write_precision="s",
                )
                for at, fields in points.items()
            )
        cause = self._send(point for points in by_job.values() for point in points)
        if not cause or len(by_job) == 1:
            return dict.fromkeys(by_job, cause) if cause else {}
        # The answer does not say whose points were dropped, and 2.x may have dropped them all.
        return {job: cause for job, points in by_job.items() if (cause := self._send(points))}

    def read(self, job: JobKey, start: int, end: int, measurement: str = TASK) -> list[Track]:
        # Literals, since InfluxDB 3 binds no parameters before 3.7, and no times after.
        conditions = [f"\"job\" = '{job.job:d}'", f"time >= {_time(start)}", f"time < {_time(end)}"]
        if job.cluster != self.untagged_cluster:
            conditions.append(f'"cluster" = {_quoted(job.cluster, STRING)}')
        statement = (
            f"SELECT * FROM {_quoted(measurement)} WHERE {' AND '.join(conditions)} GROUP BY *"
        )
        try:
            return merge_by_task(
                _track(job, measurement, each)
                for each in self.server.query(statement)
                # Matched here, since an absent tag is empty in 1.x and may be null in 3.x.
                if (each["tags"].get("cluster") or self.untagged_cluster) == job.cluster
            )
        except NoDatabase:
            return []

    def expire(self) -> None:
        """Set InfluxDB's retention policy. Without `keep_days`, its policy is left alone."""
        if not self.keep_days:
            return
        if self.server.version >= (2,):
            log.warning("SHUNTER_SAMPLE_DAYS has no effect here. Set the bucket's own retention.")
            return
        database = _quoted(self.server.database)
        try:
            [policies] = self.server.query(f"SHOW RETENTION POLICIES ON {database}")
        except NoDatabase:
            return
        for row in policies.get("values", []):
            if (policy := dict(zip(policies["columns"], row, strict=True)))["default"]:
                change = f"ALTER RETENTION POLICY {_quoted(policy['name'])} ON {database}"
                list(self.server.query(f"{change} DURATION {self.keep_days}d SHARD DURATION 1d"))

    def _send(self, points: Iterable[Point]) -> str:
        causes = [self._send_batch(chunk) for chunk in batches(points, POINTS_PER_WRITE)]
        return next(filter(None, causes), "")

    def _send_batch(self, points: list[Point]) -> str:
        try:
            return self.server.write(points)
        except NoDatabase:
            list(self.server.query(f"CREATE DATABASE {_quoted(self.server.database)}"))
            self.expire()
            return self.server.write(points)

    def _tags(self, series: Series) -> dict[str, str]:
        tags = {name: value for name in TEXT_TAGS if (value := getattr(series, name))}
        if series.cluster != self.untagged_cluster:
            tags["cluster"] = series.cluster
        return tags | {"job": str(series.job)}


def _track(job: JobKey, measurement: str, found: dict[str, Any]) -> Track:
    tags = {name: found["tags"].get(name) or "" for name in TEXT_TAGS}
    _time, *names = found["columns"]
    return Track.from_rows(
        Series(measurement, job.cluster, job.job, **tags), names, found["values"]
    )


def _quoted(text: str, quote: str = IDENTIFIER) -> str:
    escaped = text.replace("\\", "\\\\").replace(quote, f"\\{quote}").replace("\n", "\\n")
    return f"{quote}{escaped}{quote}"


def _time(seconds: int) -> str:
    moment = datetime.fromtimestamp(min(max(seconds, EARLIEST), LATEST + 1), UTC)
    return f"'{moment:%Y-%m-%dT%H:%M:%SZ}'"
