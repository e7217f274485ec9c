"""Large scripts and environments, which are stored once and apart from their jobs' rows."""

from typing import Any

from django.db import models
from django.db.models.query_utils import DeferredAttribute


class Script(models.Model):
    """The script and environment of one or more jobs that were submitted together."""

    command = models.TextField(blank=True)
    env = models.JSONField("environment", default=dict, blank=True)

    def __str__(self) -> str:
        return f"script {self.pk}"


class OwnOrShared(DeferredAttribute):
    """Reads the field of the job's Script if it has one, so that no reader can forget to."""

    def __get__(self, job: Any, cls: Any = None) -> Any:
        if job is not None and job.script_id:
            return getattr(job.script, self.field.name)
        return super().__get__(job, cls)

    def __set__(self, job: models.Model, value: object) -> None:
        vars(job)[self.field.name] = value


class ScriptPart:
    """For a job's field whose column is empty when the job has a Script. Filters must heed that."""

    descriptor_class = OwnOrShared
    name: str

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        return vars(model_instance)[self.name]


class CommandField(ScriptPart, models.TextField):  # type: ignore[type-arg]
    pass


class EnvField(ScriptPart, models.JSONField):
    pass
