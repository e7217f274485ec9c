"""Makes a job's spec from the fields that were given and, if asked, from its `#SBATCH` lines."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from core.errors import ItemErrors
from scheduler.models import Job, Launch
from scheduler.models.validators import validate_sbatch
from scheduler.sbatch import dependencies, directives, mail_types, request, values
from scheduler.sbatch.directives import BadLine, Directives
from scheduler.sbatch.options import OF_THE_COMMAND, BadValue, Notice, Options, merged
from scheduler.sbatch.sizes import Shape, Sizes
from scheduler.services import awaited_jobs
from scheduler.services.job_spec import STORED, JobSpec
from scheduler.services.shapes import Candidates
from topology.fabric.hostlist import fold

Fields = Mapping[str, Any]

NOT_STORED = {"export", *OF_THE_COMMAND.values}
"""These have had their effect by now, and `--export` may hold secrets."""
NOT_READ = "Its #SBATCH lines were not read. To have them read, give `sbatch`, as {} if need be."


class ParsedScript(NamedTuple):
    spec: JobSpec
    warnings: Sequence[str] = ()


def read_all(items: Sequence[Fields], *, by: User) -> list[ParsedScript]:
    readings = []
    for number, given in enumerate(items):
        try:
            spec, warnings = read(given)
        except (BadLine, BadValue) as error:
            where = f"Line {error.line}: " if isinstance(error, BadLine) else ""
            raise ItemErrors({number: {"sbatch": f"{where}{error}"}}) from None
        readings.append(ParsedScript(spec, [*warnings, *_mail_warnings(spec, by)]))
    return readings


def read(given: Fields) -> ParsedScript:
    """Return the spec, and a warning for all that has no effect. The given fields win."""
    script, pool = given.get("command", ""), given["pool"]
    if given.get("sbatch") is None:
        return ParsedScript(JobSpec(**given), [NOT_READ] if directives.has_any(script) else [])

    lines = directives.read(script)
    options, passed_on = merged(lines.options, given["sbatch"]), pool.kind.passes_on_sbatch
    asked = _checked(request.fields(options, passed_on=passed_on), but=given)
    fields = {"launch": Launch.ONCE.value, **asked, **given}
    fields["labels"] = given.get("labels") or asked.get("labels", [])
    fields["env"] = _assignments(options) | fields.get("env", {})
    if "retries" in given and "retry_on" not in given:
        fields.pop("retry_on", None)
    if not given.keys() & {"after", "after_arrays"} and "dependency" in options:
        dependency = dependencies.read(options["dependency"])
        fields = awaited_jobs.fields(dependency, is_array=bool(fields.get("array"))) | fields
    fields |= _size_and_nodes(options, given, fields)

    if directives.has_any(script):
        options = request.with_default_output(options, is_array=bool(fields.get("array")))
    fields["sbatch"] = {name: value for name, value in options.items() if name not in NOT_STORED}
    _check_length(fields["sbatch"])
    notices = [*request.line_notices(lines), *request.notices(options, given, passed_on=passed_on)]
    return ParsedScript(JobSpec(**fields), [_located(each, lines) for each in notices])


def _mail_warnings(spec: JobSpec, owner: User) -> Iterator[str]:
    """Say so if the mail that a job asks for will not come, or will go to another address."""
    wants_mail = mail_types.read(spec.mail_type)
    if wants_mail and not settings.EMAIL_URL:
        yield "Ignored --mail-type: this server sends no mail until an admin sets EMAIL_URL."
    elif wants_mail and not owner.email:
        yield "Ignored --mail-type: you get no mail until an admin gives your account an address."
    address = "" if spec.pool.kind.passes_on_sbatch else (spec.sbatch or {}).get("mail-user", "")
    if address and address.lower() not in (owner.email.lower(), owner.username.lower()):
        yield "Ignored --mail-user: mail goes only to your account's own address."


def _located(notice: Notice, lines: Directives) -> str:
    line = notice.line or lines.lines.get(notice.option)
    return f"Line {line}: {notice.text}" if line else notice.text


def _checked(asked: dict[str, Any], *, but: Fields) -> dict[str, Any]:
    """Hold the fields from options to the rules that the API holds given ones to."""
    if asked.get("not_before"):
        asked["not_before"] = datetime.fromisoformat(asked["not_before"])
    for name in asked.keys() & STORED - but.keys():
        _check_field(name, asked[name], request.option_for(name))
    return asked


def _check_field(name: str, value: object, option: str) -> None:
    try:
        Job._meta.get_field(name).run_validators(value)  # type: ignore[union-attr]
    except ValidationError as error:
        raise BadValue(option, error.messages[0]) from None


def _check_length(options: Options) -> None:
    try:
        validate_sbatch(options)
    except ValidationError as error:
        raise ValidationError({"sbatch": error.messages}) from None


def _assignments(options: Options) -> dict[str, str]:
    """Return the variables that `--export` gives values. It can pass on none from here."""
    pairs = (each.partition("=") for each in request.exported(options))
    _check_field("env", found := {name: value for name, is_set, value in pairs if is_set}, "export")
    return found


def _size_and_nodes(options: Options, given: Fields, fields: Fields) -> dict[str, Any]:
    pool, sizes = fields["pool"], Sizes(options, given)
    nodelist, exclude = fields.get("nodelist", ""), fields.get("exclude", "")
    candidates = Candidates(pool, fields["labels"], "", exclude)
    is_ours, from_options = pool.kind.places_jobs, "nodelist" not in given
    if is_ours and (choices := request.label_choices(options)):
        candidates.limit_to(_with_any_of(choices, candidates, values.hosts(nodelist)))
    elif nodelist and not (from_options and sizes.may_add_nodes):
        candidates.limit_to(values.hosts(nodelist))
    shape = candidates.best_shape(sizes)
    if is_ours and sizes.wants_all_memory:
        shape = shape._replace(memory_mb=candidates.all_memory(shape))
    for name, option in zip(Shape._fields, ("nodes", "ntasks", "gpus", "mem"), strict=True):
        _check_field(name, getattr(shape, name), option)
    if not is_ours:
        return shape._asdict()

    # `--nodelist` names nodes that the job must have, and not all that it may have.
    if from_options and sizes.hosts and len(sizes.hosts) <= shape.nodes:
        others = [node.name for node in candidates.suiting(shape) if node.name not in sizes.hosts]
        candidates.limit_to([*sizes.hosts, *others][: shape.nodes])
    return shape._asdict() | {"nodelist": fold(sorted(candidates.choice.among or ()))}


def _with_any_of(choices: list[list[str]], candidates: Candidates, named: list[str]) -> list[str]:
    nodes = [n for n in candidates.in_pool if all(n.labels.intersection(c) for c in choices)]
    if not (names := [node.name for node in nodes if not named or node.name in named]):
        raise BadValue("constraint", f"No node of {candidates.pool} meets it.")
    return names
