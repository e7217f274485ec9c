import difflib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NoReturn

from django.core.exceptions import ValidationError as DjangoValidationError
from django.db import models
from django.db.models import Model, QuerySet
from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema_field
from rest_framework import serializers
from rest_framework.fields import empty

from core.models import Run

RUN_FIELDS = ("id", "state", "progress", "result", "error")
PLAIN_COLUMNS = (
    models.BooleanField,
    models.CharField,
    models.FloatField,
    models.IntegerField,
    models.JSONField,
    models.TextField,
)


class RunSerializer(serializers.ModelSerializer[Any]):
    error = serializers.SerializerMethodField()

    def get_error(self, run: Run) -> str | None:
        return run.error or None


def one_or_many(serializer: type[serializers.Serializer[Any]]) -> PolymorphicProxySerializer:
    """Describe, for the OpenAPI document, a body that is one item or a list of them."""
    name = f"{serializer.__name__.removesuffix('Serializer')}OrList"
    return PolymorphicProxySerializer(name, [serializer(), serializer(many=True)], None, many=False)


class ChoiceField(serializers.ChoiceField):
    def fail(self, key: str, **kwargs: Any) -> NoReturn:
        if key == "invalid_choice":
            raise serializers.ValidationError(f"Choose one of {', '.join(map(str, self.choices))}.")
        super().fail(key, **kwargs)


class ListField(serializers.ListField):
    """Checks the length first, and stops at the first bad item, so that a huge list is cheap."""

    def run_child_validation(self, data: Any) -> list[Any]:
        if self.max_length is not None and len(data) > self.max_length:
            raise serializers.ValidationError(f"Give at most {self.max_length:,} items.")
        return [self.child.run_validation(item) for item in data]


class RefusesUnknownFields(serializers.Serializer[Any]):
    # A docstring here would describe each subclass in the OpenAPI document.
    response_marker = "id"
    """A body with this field was read from the API, so its read-only fields are ignored."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            known = self.fields if self.response_marker in data else self._writable
            if wrong := sorted(name for name in data if name not in known)[:10]:
                raise serializers.ValidationError({name: [self._hint(name)] for name in wrong})
        return super().to_internal_value(data)

    @cached_property
    def _writable(self) -> set[str]:
        return {name for name, field in self.fields.items() if not field.read_only}

    def _hint(self, name: str) -> str:
        if name in self.fields:
            return "This field is read-only."
        near = difflib.get_close_matches(name[:100], self._writable, n=1, cutoff=0.7)
        return "There is no such field." + (f" Did you mean {near[0]}?" if near else "")


class BulkModelSerializer(serializers.ModelSerializer[Any]):
    # Gives what ModelSerializer does, quickly enough for a list of thousands: it validates only
    # the fields that an item has, and copies plain columns to the output as they are.
    # A docstring here would describe each subclass in the OpenAPI document.

    def to_internal_value(self, data: Any) -> Any:
        if type(data) is dict and self._required <= data.keys() <= self._plain_inputs.keys():
            # On an error, REST framework goes over the item again and collects all the messages.
            with suppress(serializers.ValidationError, DjangoValidationError):
                inputs = self._plain_inputs.items()
                return {name: f.run_validation(data[name]) for name, f in inputs if name in data}
        return super().to_internal_value(data)

    def to_representation(self, instance: Any) -> dict[str, Any]:
        return {name: represent(instance) for name, represent in self._outputs.items()}

    def run_validators(self, value: Any) -> None:
        if self.validators:
            super().run_validators(value)

    @cached_property
    def _required(self) -> set[str]:
        """The inputs that have an effect even when they are left out."""
        return {
            name
            for name, field in self.fields.items()
            if not field.read_only and (field.required or field.default is not empty)
        }

    @cached_property
    def _plain_inputs(self) -> dict[str, Any]:
        """The inputs that keep their name and have no `validate_<name>` method."""
        return {
            name: field
            for name, field in self.fields.items()
            if not (field.read_only or field.source != name or hasattr(self, f"validate_{name}"))
        }

    @cached_property
    def _outputs(self) -> dict[str, Callable[[Any], Any]]:
        """For each output, the function that gets its value from an instance."""
        model: type[Model] = self.Meta.model
        columns = {column.attname: column for column in model._meta.concrete_fields}
        outputs: dict[str, Callable[[Any], Any]] = {}
        for name, field in self.fields.items():
            if isinstance(field, serializers.SerializerMethodField):
                outputs[name] = getattr(self, str(field.method_name))
            elif not field.write_only:
                column = columns.get(name) if field.source == name else None
                get = attrgetter(name) if column else field.get_attribute
                is_plain = isinstance(column, PLAIN_COLUMNS)
                outputs[name] = get if is_plain else partial(_represent, field, get)
        return outputs


def _represent(field: Any, get: Callable[[Any], Any], instance: Model) -> Any:
    return None if (value := get(instance)) is None else field.to_representation(value)


@extend_schema_field(str)
class ByName(serializers.RelatedField[Any, str, str]):
    """A row, given by its name. Each name is looked up once, however many items give it."""

    queryset: QuerySet[Any]

    def __init__(self, column: str = "name", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._column = column
        self._found: dict[str, Model] = {}

    def to_representation(self, value: Any) -> str:
        return str(getattr(value, self._column))

    def to_internal_value(self, data: Any) -> Model:
        if not isinstance(data, str):
            raise serializers.ValidationError("Give its name, as text.")
        if data not in self._found:
            name = serializers.CharField().run_validation(data)
            if (row := self.queryset.filter(**{self._column: name}).first()) is None:
                kind = self.queryset.model._meta.verbose_name
                raise serializers.ValidationError(f"There is no {kind} called {name[:100]!r}.")
            self._found[data] = row
        return self._found[data]
