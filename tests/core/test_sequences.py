"""No migration lets the id of a deleted row be given out again: samples may still carry it."""

import pytest
from django.db import connection, migrations, models
from django.db.migrations.state import ProjectState

pytestmark = pytest.mark.django_db(transaction=True)

WIDEN = [migrations.AlterField("Thing", "name", models.CharField(max_length=20, default=""))]
RENAME = [migrations.RenameModel("Thing", "Item")]
ADD = [migrations.AddField("Item", "size", models.IntegerField(default=1))]


def apply(state, operations):
    migration = migrations.Migration("test", "scratch")
    migration.operations = operations
    with connection.schema_editor() as editor:
        return migration.apply(state, editor)


@pytest.mark.parametrize("kept", [0, 2])
@pytest.mark.parametrize(
    "steps", [[WIDEN], [WIDEN + RENAME + ADD], [RENAME, ADD]], ids=["alter", "at once", "in turn"]
)
def test_ids_go_on_from_the_highest_that_was_ever_given_out(steps, kept):
    fields = [
        ("id", models.BigAutoField(primary_key=True)),
        ("name", models.CharField(max_length=9)),
    ]
    state = apply(ProjectState(), [migrations.CreateModel("Thing", fields)])
    things = state.apps.get_model("scratch.Thing").objects
    things.bulk_create(things.model() for _ in range(5))
    things.filter(pk__gt=kept).delete()
    for operations in steps:
        state = apply(state, operations)
    [model] = state.apps.get_models()
    new_id = model.objects.create().pk
    apply(state, [migrations.DeleteModel(model.__name__)])
    assert new_id == 6
