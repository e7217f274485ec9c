"""BulkModelSerializer gives what REST framework's ModelSerializer does."""

import pytest
from django.contrib.auth.models import User
from hypothesis import given
from hypothesis import strategies as st
from rest_framework import serializers

from core.api.serializers import BulkModelSerializer
from core.models import Token


class Reference(serializers.ModelSerializer):
    owner = serializers.CharField(source="user.username", read_only=True)
    label = serializers.CharField(source="ending", required=False)
    note = serializers.CharField(write_only=True, required=False)
    count = serializers.IntegerField(write_only=True, default=1)

    class Meta:
        model = Token
        fields = [
            *("id", "owner", "name", "read_only", "label", "note", "count"),
            *("created_at", "last_used_at"),
        ]

    def validate_note(self, note):
        return note.upper()


class Bulk(BulkModelSerializer, Reference):
    pass


VALUES = st.sampled_from([None, True, 0, 1, "", " a ", "x" * 101, [], {}])
LIKELY = st.fixed_dictionaries(
    {"count": st.just("2"), "name": st.just(" a ") | VALUES},
    optional={"read_only": VALUES, "note": st.just("a"), "label": st.just("b")},
)
ANYTHING = st.dictionaries(st.sampled_from([*Reference.Meta.fields, "other"]), VALUES) | VALUES


@given(LIKELY | ANYTHING, st.booleans())
def test_an_item_gets_the_same_values_or_the_same_errors(item, partial):
    ours, theirs = (each(data=item, partial=partial) for each in (Bulk, Reference))
    assert ours.is_valid() == theirs.is_valid()
    assert ours.errors == theirs.errors
    assert list(ours.validated_data.items()) == list(theirs.validated_data.items())


@pytest.mark.parametrize("read_only", [False, True])
def test_a_row_is_shown_the_same_and_in_the_same_order(read_only):
    token = Token(pk=1, user=User(username="ada"), name="n", ending="e", read_only=read_only)
    assert list(Bulk(token).data.items()) == list(Reference(token).data.items())
