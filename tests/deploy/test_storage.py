"""Backups, restores and moves, on real parts."""

import json
import sqlite3
import stat
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psycopg
import pytest

from core.sql import transfer
from profiling.series.schema import JobKey
from profiling.stores.influx import InfluxStore
from profiling.stores.influx_server import InfluxServer
from profiling.stores.sqlite import SqliteStore
from shunter.cli.storage import backups
from shunter.errors import ShunterError
from tests.deploy.commands import change, environment, refusal, shunter, started
from tests.support import servers
from tests.support.service import free_port, stop_jobs
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("deploy")

CORPUS = bytes(range(256)) * 99


def contents(file):
    """Each table's rows as they are stored, but for JSON, whose keys PostgreSQL sorts."""
    with closing(sqlite3.connect(file)) as db:
        found = {"sequences": dict(db.execute("SELECT * FROM sqlite_sequence WHERE seq > 0"))}
        del found["sequences"]["django_migrations"]
        for table in transfer.all_tables():
            rows = db.execute(f"SELECT {table.columns()} FROM {table.quoted} ORDER BY 1")
            found[table.name] = [
                [
                    json.loads(value) if kind == "JSONField" and value else value
                    for value, kind in zip(row, table.kinds.values(), strict=True)
                ]
                for row in rows
            ]
    return found


def samples(store, job):
    tracks = store.read(JobKey("shunter", job), 0, 2**32)
    return [
        (t.series, [*t.times], {k: str(v.tolist()) for k, v in t.fields.items()}) for t in tracks
    ]


class Instance:
    """A worker that stays up while the server comes and goes."""

    def __init__(self, stack, home):
        self.port, self.log = free_port(), home.parent / "log"
        url, token = f"http://127.0.0.1:{self.port}", (home / "token").read_text()
        self.api = httpx.Client(base_url=f"{url}/api/v1/", trust_env=False, timeout=60)
        stack.enter_context(self.api).headers["Authorization"] = f"Bearer {token}"
        stack.callback(stop_jobs, node := home.parent / "node")
        variables = environment(node, SHUNTER_URL=url, SHUNTER_TOKEN=token)
        stack.enter_context(started(["worker", "--pool=default"], variables, self.log))

    def serving(self, home, *roles, **variables):
        arguments = ["serve", "web", *roles, f"--port={self.port}"]
        return started(arguments, environment(home, **variables), self.log)

    def call(self, method, path, **body):
        until(lambda: servers.accepts(self.port), "the server")
        return self.api.request(method, path, **body).raise_for_status()

    def submit(self, command):
        return self.call("POST", "jobs/", json={"pool": "default", "command": command}).json()["id"]

    def output(self, job):
        return self.call("GET", f"jobs/{job}/log/").content

    def wait_for(self, job):
        until(lambda: self.call("GET", f"jobs/{job}/").json()["state"] == "succeeded", "a job")


def test_an_instance_is_backed_up_moved_and_restored_while_a_job_runs(
    set_up, new_database, tmp_path
):
    home, go, backup = set_up, tmp_path / "go", tmp_path / "backup.tar.gz"
    rows, moved = home / "shunter.sqlite3", home / "shunter.sqlite3.moved"
    postgres = {"DATABASE_URL": (url := new_database())}
    with ExitStack() as stack:
        instance, embedded = Instance(stack, home), SqliteStore(home / "samples.sqlite3")
        with instance.serving(home, "cycles"):
            done = instance.submit(r"printf 'tab\t \\N \0 \377 é'; sleep 0.3")
            instance.wait_for(done)
            running = instance.submit(f"echo once; until test -e {go}; do sleep 0.05; done")
            instance.call("POST", "datasets/", data={"name": "text"}, files={"file": CORPUS})
            until(lambda: instance.output(running) and samples(embedded, done), "output")
            printed = instance.output(done)
            shunter(home, "backup", backup)
            assert "Stop Shunter first" in refusal(home, "move", "rows", **postgres)

        # As if jobs had been deleted, and one had come on the very second.
        change(rows, "UPDATE sqlite_sequence SET seq = 500 WHERE name = 'scheduler_job'")
        change(rows, "UPDATE scheduler_job SET submitted_at = '2026-01-02 03:04:05' WHERE id = 1")
        before = contents(rows)
        assert "Run `shunter move rows`" in refusal(home, "setup", **postgres)

        change(rows, "UPDATE scheduler_job SET cpus = cpus << 40 WHERE id = 1")
        assert "row of scheduler_job with id 1" in refusal(home, "move", "rows", **postgres)
        change(rows, "UPDATE scheduler_job SET cpus = cpus >> 40 WHERE id = 1")
        # The refusal has left it migrated and empty, and a copy is quicker than migrating again.
        shape, spare = schema_of(url), new_database(like=url)
        shunter(home, "move", "rows", **postgres)
        assert (contents(moved), schema_of(url)) == (before, shape)
        assert "set DATABASE_URL" in refusal(home, "serve", "beat")

        influx = stack.enter_context(servers.InfluxDB(tmp_path / "influxdb"))
        shunter(home, "move", "samples", INFLUXDB_URL=influx.url)
        assert samples(InfluxStore(InfluxServer(influx.url)), done) == samples(embedded, done)

        # Out of PostgreSQL again, through a pipe: no value has changed on the way.
        piped = shunter(home, "backup", "-", **postgres).stdout
        uploads = {"SHUNTER_DATASET_UPLOADS": str(home / "datasets")}
        shunter(tmp_path / "back", "restore", "-", given=piped, **uploads)
        assert contents(tmp_path / "back" / "shunter.sqlite3") == before

        with instance.serving(home, INFLUXDB_URL=influx.url, **postgres):
            go.touch()
            instance.wait_for(running)
            assert (instance.output(running), instance.output(done)) == (b"once\n", printed)
            assert instance.submit("true") == 501

    other = tmp_path / "other"
    assert "already holds data" in refusal(other, "restore", backup, **postgres)
    shunter(other, "restore", backup, DATABASE_URL=spare)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert (other / "secret-key").read_text() == (home / "secret-key").read_text()
    assert samples(SqliteStore(other / "samples.sqlite3"), done) == samples(embedded, done)
    with psycopg.connect(spare) as db:
        jobs = db.execute("SELECT id, state FROM scheduler_job ORDER BY id").fetchall()
        corpus = Path(db.execute("SELECT path FROM datasets_dataset").fetchone()[0])
    assert jobs == [(done, "succeeded"), (running, "running")]
    assert (corpus.parent, corpus.read_bytes()) == (other / "datasets", CORPUS)


def schema_of(url):
    with psycopg.connect(url) as db:
        indexes = db.execute("SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'")
        keys = db.execute("SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint")
        return set(indexes) | set(keys)


def test_nothing_is_written_over(home):
    for name in ("notes", "shunter.sqlite3-wal"):
        (home / name).write_text("mine")
    with pytest.raises(ShunterError, match="already exists"):
        backups.back_up(home / "notes")
    with pytest.raises(ShunterError, match=r"already has shunter\.sqlite3-wal"):
        backups.restore(home / "notes")
    assert {(home / name).read_text() for name in ("notes", "shunter.sqlite3-wal")} == {"mine"}


def test_the_wrong_folder_gives_no_backup(home):
    with pytest.raises(ShunterError, match="There are no rows"):
        backups.back_up(home / "backup")
    assert list(home.iterdir()) == []
