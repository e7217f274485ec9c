"""The raw SQL stores what the ORM would. `pytest --postgres` runs the other dialect."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from django.db import IntegrityError, connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from core import sql
from core.sql import bulk, postgres, sqlite_file
from scheduler.models import Job, Pool

pytestmark = pytest.mark.django_db
quick = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])

NOW = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8) | st.sampled_from(
    ["%s", "100%", "?", "'", "\\N", "\\.", "a\tb\r\n", "007", "1e3"]
)
FIELDS = {
    "name": TEXT,
    "priority": st.integers(-1000, 1000),
    "memory_mb": st.none() | st.integers(1, 2**31 - 1),
    "cancel_requested": st.booleans(),
    "env": st.dictionaries(TEXT, TEXT, max_size=2),
    "after": st.lists(st.integers(1, 2**53), max_size=2),
    "not_before": st.none() | st.datetimes(datetime(1970, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
}
ROWS = st.sets(st.sampled_from(sorted(FIELDS)), min_size=1).flatmap(
    lambda names: st.lists(
        st.fixed_dictionaries({name: FIELDS[name] for name in sorted(names)}),
        min_size=1,
        max_size=5,
    )
)


@pytest.fixture
def required(monkeypatch):
    """The fields that a job cannot do without, or whose default is the time."""
    monkeypatch.setattr(bulk, "MAX_ROWS_PER_INSERT", 2)
    return {"pool_id": Pool.objects.create(name="p").pk, "submitted_at": NOW, "queued_since": NOW}


def stored(ids):
    rows = {row.pop("id"): row for row in Job.objects.filter(pk__in=ids).values()}
    return [rows[pk] for pk in ids]


def create(rows):
    return [Job.objects.create(**row).pk for row in rows]


def insert_without_ids(rows):
    before = list(Job.objects.values_list("pk", flat=True))
    sql.insert_without_ids(Job, rows)
    return list(Job.objects.exclude(pk__in=before).order_by("pk").values_list("pk", flat=True))


def insert_instances(rows):
    sql.insert_instances(jobs := [Job(**row) for row in rows])
    return [job.pk for job in jobs]


@pytest.mark.parametrize(
    "insert", [lambda rows: sql.insert(Job, rows), insert_without_ids, insert_instances]
)
@quick
@given(rows=ROWS)
def test_an_insert_stores_what_create_does(required, insert, rows):
    rows = [required | row for row in rows]
    ids = insert(rows)
    assert stored(ids) == stored(create(rows))
    # SQLite compares times as text, so reading back the same value does not prove the same text.
    for pk, row in zip(ids, rows, strict=True):
        assert Job.objects.filter(pk=pk, not_before=row.get("not_before"), queued_since=NOW)


@quick
@given(rows=ROWS)
def test_update_stores_what_the_orm_does(required, rows):
    ours, theirs = create([required] * (len(rows) + 1)), create([required] * (len(rows) + 1))
    sql.update(Job, dict(zip(ours, rows, strict=False)))
    for pk, row in zip(theirs, rows, strict=False):
        Job.objects.filter(pk=pk).update(**row)
    assert stored(ours) == stored(theirs)


@quick
@given(values=ROWS.map(lambda rows: rows[0]))
def test_update_all_stores_and_counts_what_the_orm_does(required, values):
    ours, theirs = create([required] * 3), create([required] * 3)
    count = sql.update_all(Job, [*ours[:2], 0], **values)
    assert count == Job.objects.filter(pk__in=[*theirs[:2], 0]).update(**values)
    assert stored(ours) == stored(theirs)


def test_the_ids_of_deleted_rows_are_not_given_out_again(required):
    *_, last = sql.insert(Job, [required] * 3)
    Job.objects.all().delete()
    assert min(sql.insert(Job, [required] * 3)) > last


def test_given_primary_keys_are_kept(required):
    assert sql.insert(Job, [required | {"id": pk} for pk in (90, 7, 30)]) == [90, 7, 30]
    assert set(Job.objects.values_list("pk", flat=True)) == {90, 7, 30}


def test_more_rows_than_one_statement_holds_keep_their_order():
    pool = Pool.objects.create(name="p")
    sql.insert_instances(jobs := [Job(pool=pool, name=str(n)) for n in range(2500)])
    assert dict(Job.objects.values_list("pk", "name")) == {job.pk: job.name for job in jobs}
    assert sql.update_all(Job, range(jobs[-1].pk - 12_000, jobs[-1].pk + 1), cpus=2) == 2500


def test_saving_an_inserted_instance_updates_its_row(required):
    sql.insert_instances([job := Job(**required)])
    job.name = "renamed"
    job.validate_unique()
    job.save()
    assert Job.objects.get().name == "renamed"


def test_a_broken_constraint_is_djangos_own_error(required):
    with pytest.raises(IntegrityError), transaction.atomic():
        sql.insert(Job, [required | {"cpus": 0}])


def test_no_rows_cost_no_query(django_assert_num_queries):
    with django_assert_num_queries(0):
        assert sql.insert(Job, []) == []
        sql.insert_without_ids(Job, [])
        sql.insert_instances([])
        sql.update(Job, {})
        assert sql.update_all(Job, [], cpus=1) == 0


@pytest.mark.skipif(connection.vendor != "postgresql", reason="needs --postgres")
def test_the_estimate_of_an_analysed_table_is_its_count(required):
    create([required] * 3)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE scheduler_job")
    assert postgres.estimate_row_count(Job) == Job.objects.count()


@pytest.mark.skipif(connection.vendor != "sqlite", reason="reads the SQLite file")
@pytest.mark.django_db(transaction=True)
def test_a_snapshot_reads_as_the_orm_does_and_changes_alone(required, tmp_path):
    first, _, _ = create([required | {"name": name} for name in "aba"])
    sqlite_file.snapshot(Path(connection.settings_dict["NAME"]), copy := tmp_path / "copy")
    sqlite_file.update(copy, "scheduler_job", first, cpus=4)
    assert Job.objects.get(pk=first).cpus == 1
    Job.objects.filter(pk=first).update(cpus=4)
    found = sqlite_file.select(copy, "scheduler_job", "id", "cpus", name="a", held=False)
    assert found == list(Job.objects.filter(name="a", held=False).values("id", "cpus"))
    applied = MigrationRecorder(connection).applied_migrations()
    assert sqlite_file.applied_migrations(copy) == set(applied)
    assert sqlite_file.applied_migrations(tmp_path / "missing") == set()
