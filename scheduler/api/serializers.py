"""Jobs, as the API shows and takes them."""

from datetime import UTC
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from core.access import may_manage
from core.api.serializers import (
    BulkModelSerializer,
    ByName,
    ChoiceField,
    ListField,
    RefusesUnknownFields,
)
from core.validators import MAX_INT, validate_not_utf16
from scheduler.api.authentication import pool_of_calling_job
from scheduler.api.fields import (
    EnvironmentField,
    IdsField,
    IndexesField,
    LabelsField,
    OptionalChoiceField,
    PairsField,
    RlimitsField,
    SbatchField,
    SignalField,
)
from scheduler.models import Attempt, Cause, ExternalJob, Job, KubernetesObject, Pool, Reason
from scheduler.models.states import RETRYABLE
from scheduler.models.validators import (
    validate_one_line,
)
from scheduler.queries import attributes
from scheduler.services.job_spec import JobSpec

TIMES = ("submitted_at", "queued_since", "started_at", "finished_at")
MOMENT = serializers.DateTimeField(default_timezone=UTC)


def one_line(text: str) -> None:
    """Wrap the validator, or the OpenAPI document would demand the pattern that it forbids."""
    validate_one_line(text)


class ReasonSerializer(BulkModelSerializer):
    blocked_by = serializers.ListField(child=serializers.IntegerField(), help_text="At most 100.")
    figures = serializers.DictField()
    label = serializers.CharField(source="meaning.label")  # type: ignore[assignment]
    remedy = serializers.CharField(source="meaning.remedy", help_text="What helps, if anything.")

    class Meta:
        model = Reason
        fields = [
            *("scheduler", "code", "message", "blocked_by", "blocked_by_count", "figures"),
            *("label", "remedy"),
        ]


class PlacementSerializer(serializers.ModelSerializer[Attempt]):
    node = serializers.CharField(source="node_name")
    gpus = serializers.ListField(child=serializers.IntegerField())

    class Meta:
        model = Attempt
        fields = ["node", "gpus"]


class TryPartSerializer(PlacementSerializer):
    """A try's part on one node."""

    outcome = serializers.SerializerMethodField(help_text="Null while it runs.")
    cause = OptionalChoiceField(Cause.choices)

    class Meta:
        model = Attempt
        fields = [
            *("id", "try_number", "rank", "node", "gpus", "started_at", "ended_at"),
            *("outcome", "cause", "exit_code", "signal", "superseded", "output_size"),
        ]

    def get_outcome(self, attempt: Attempt) -> str | None:
        return attempt.outcome or None


class SlurmJobSerializer(serializers.ModelSerializer[ExternalJob]):
    cluster = serializers.CharField(source="cluster.name")
    id = serializers.CharField(source="label", allow_null=True, help_text="Such as 12, or 7_3.")
    account = serializers.CharField(allow_null=True, help_text="Its Unix account.")

    class Meta:
        model = ExternalJob
        fields = ["cluster", "id", "account", "priority", "mirrored", "suspended"]

    def to_representation(self, instance: ExternalJob) -> dict[str, Any]:
        account = None if instance.job.redacted else instance.account or None
        return super().to_representation(instance) | {
            "id": instance.label or None,
            "account": account,
        }


class KubernetesObjectSerializer(serializers.ModelSerializer[KubernetesObject]):
    class Meta:
        model = KubernetesObject
        fields = ["kind", "namespace", "name", "uid", "unqueued", "sized_by", "problem", "stuck"]


class ConditionSerializer(serializers.Serializer[Any]):
    outcome = serializers.CharField(help_text="`start`, `success`, `failure` or `any`.")
    jobs = serializers.ListField(child=serializers.IntegerField())


class ConditionsSerializer(serializers.Serializer[Any]):
    need = serializers.CharField(help_text="`all` or `any`.")
    of = ConditionSerializer(many=True)


class JobSerializer(RefusesUnknownFields, BulkModelSerializer):
    """Only its owner and admins get what it runs and where, its `env`, and its `detail`."""

    PRIVATE = ("command", "image", "workdir", "upload", "env", "sbatch", "detail")
    REDACTED = {"name": "", "owner": None, "link": "", "metadata": None, "kubernetes": None}

    pool = ByName(queryset=Pool.objects.all())
    dataset = serializers.CharField(
        required=False, allow_null=True, allow_blank=True, max_length=64
    )
    labels = LabelsField(required=False)
    env = EnvironmentField(required=False, allow_null=True)
    sbatch = SbatchField(
        required=False,
        allow_null=True,
        help_text="Options of sbatch. With it, even as {}, the script's #SBATCH lines are read.",
    )
    rlimits = RlimitsField(required=False, allow_null=True)
    warning_signal = SignalField(required=False, allow_null=True, max_length=20)
    checkpoint_signal = SignalField(required=False, allow_null=True, max_length=20)
    metadata = PairsField(required=False, allow_null=True)
    after = IdsField(required=False)
    conditions = ConditionsSerializer(read_only=True, allow_null=True)
    retry_on = ListField(child=ChoiceField(RETRYABLE), required=False, max_length=4)
    array = IndexesField(required=False, write_only=True)
    array_cap = serializers.IntegerField(
        required=False, allow_null=True, write_only=True, min_value=1, max_value=MAX_INT
    )
    after_arrays = IdsField(required=False, write_only=True)
    after_same_index = IdsField(required=False, write_only=True, help_text="The ids of arrays.")
    after_same_name = serializers.BooleanField(required=False, write_only=True)
    array_job_id = serializers.SerializerMethodField(help_text="That of its array's first job.")
    warnings = serializers.SerializerMethodField(help_text="Only in the answer to a POST or PATCH.")
    array_id = serializers.IntegerField(read_only=True, allow_null=True)
    serializer_choice_field = ChoiceField

    owner = serializers.CharField(source="owner.username", read_only=True, allow_null=True)
    slurm = SlurmJobSerializer(source="external_job", read_only=True, allow_null=True)
    kubernetes = KubernetesObjectSerializer(
        source="kubernetes_object", read_only=True, allow_null=True
    )
    reason = ReasonSerializer(source="shown_reason", read_only=True, allow_null=True)
    cause = OptionalChoiceField(Cause.choices, help_text="Why it stopped. Null while it is active.")
    placement = PlacementSerializer(many=True, read_only=True)
    lease_expires_at = serializers.SerializerMethodField()
    node_attributes = serializers.SerializerMethodField(
        help_text="Of each rig, while a lease is granted. Null in lists."
    )

    class Meta:
        model = Job
        read_only_fields = [
            *("state", "effective_priority", "cancel_requested", "exit_code", "signal", "detail"),
            *TIMES,
            *("try_number", "array_index", "final", "rerun"),
        ]
        fields = [
            *("id", "owner", *JobSpec.__annotations__, *read_only_fields),
            *("array_id", "cause", "reason", "placement", "lease_expires_at", "slurm"),
            *("array_job_id", "warnings", "node_attributes", "kubernetes"),
        ]
        extra_kwargs = {
            "command": {
                "trim_whitespace": False,
                "allow_null": True,
                "validators": [validate_not_utf16],
            },
            "workdir": {"allow_null": True},
            "upload": {"allow_null": True},
            "image": {"allow_null": True},
            # Looking up the current zone for each would take longer than all the rest.
            **{name: {"default_timezone": UTC} for name in TIMES},
            "name": {"validators": [one_line]},
        }

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "dataset" in attrs:
            attrs["dataset"] = attrs["dataset"] or ""
        return {k: v for k, v in attrs.items() if v is not None or k not in self.PRIVATE}

    @extend_schema_field(serializers.DateTimeField(allow_null=True))
    def get_lease_expires_at(self, job: Job) -> str | None:
        when = job.pool.kind.expires_at(job)
        return MOMENT.to_representation(when) if when else None

    def get_node_attributes(self, job: Job) -> dict[str, dict[str, str]] | None:
        is_shown = job.is_running and not self.context.get("is_list") and self._manages(job)
        return attributes.of_lease(job) if is_shown else None

    def get_array_job_id(self, job: Job) -> int | None:
        return job.array.first_job if job.array_id and job.array else None

    def get_warnings(self, job: Job) -> list[str]:
        return list(self.context.get("warnings", {}).get(job.pk, ()))

    def to_representation(self, instance: Job) -> dict[str, Any]:
        manages = self._manages(instance)
        instance.redacted = instance.pool.private and not manages
        shown = super().to_representation(instance)
        shown |= {"dataset": instance.dataset or None, "cause": instance.cause or None}
        if self.context.get("brief"):
            own = {name: to for name, to in instance.env.items() if name.startswith("SHUNTER_")}
            shown |= {"command": None, "env": own}
        shown |= {} if manages else dict.fromkeys(self.PRIVATE)
        return shown | self.REDACTED if instance.redacted else shown

    def _manages(self, job: Job) -> bool:
        request = self.context["request"]
        return pool_of_calling_job(request) in (None, job.pool_id) and may_manage(request.user, job)


class SuggestionSerializer(serializers.Serializer[Any]):
    change = serializers.DictField(help_text="A body for PATCH on the job.")
    expected_start = serializers.DateTimeField()
    message = serializers.CharField()


class ExpectationSerializer(serializers.Serializer[Any]):
    expected_start = serializers.DateTimeField(allow_null=True)
    estimated_by = serializers.ChoiceField(["shunter", "slurm"])
    forecast_note = serializers.CharField(source="note", help_text="Why it has none, if so.")
    suggestions = SuggestionSerializer(many=True, allow_null=True, help_text="Null: not ready.")


class WhySerializer(ExpectationSerializer):
    likely_start = serializers.DateTimeField(allow_null=True, help_text="By past run times.")
    start_range = serializers.ListField(
        child=serializers.DateTimeField(),
        allow_null=True,
        help_text="Its 10th and 90th percentiles.",
    )
    likely_note = serializers.CharField(
        help_text="Why it has no likely start, if for a reason of its own."
    )
    guarded_at = serializers.DateTimeField(allow_null=True, help_text="Under `short_first`.")
    likely_inferred = serializers.BooleanField(help_text="From an outside system's order.")
    likely_end = serializers.DateTimeField(allow_null=True, help_text="Of a running job.")
    reason = ReasonSerializer(allow_null=True)
    position = serializers.IntegerField(allow_null=True)
    root_blockers = serializers.ListField(child=serializers.IntegerField())
