import re

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator, URLValidator

from scheduler.sbatch import mail_types, values
from scheduler.sbatch.options import SYNTAX
from shunter.common import process_limits
from shunter.common.process_limits import MAX_VARIABLE_BYTES

MAX_OPTION_LENGTH = 30_000
DAY_S = 86_400
TEN_YEARS_S = 10 * 365 * DAY_S
MAX_GPUS = 1024
MAX_LABELS = 32
MAX_NAMESPACES = 100
MAX_PAIRS, MAX_VALUE_LENGTH = 20, 500
LABEL_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.:=/+-]{0,63}"
# Linux refuses to start a program with a longer variable.

validate_one_line = RegexValidator(
    r"[\x00-\x1f\x7f-\x9f]", "Use one line, without control characters.", inverse_match=True
)
validate_absolute = RegexValidator(r"^/", "Give a path that starts with /.")
validate_image = RegexValidator(
    r"^[A-Za-z0-9][A-Za-z0-9._:/@\[\]-]*\Z", "Name an image, as python:3.13 or host/team/name:tag."
)


def validate_link(url: str) -> None:
    """Allow what a browser opens as a page. A CI server's name often has no dot."""
    plain = re.fullmatch(r"https?://[\w-]+(:[0-9]+)?([/?#][!-~]*)?", url, re.ASCII)
    if not plain:
        URLValidator(["http", "https"], message="Give an http:// or https:// address.")(url)


def validate_mail_type(text: str) -> None:
    if unknown := mail_types.unknown(text):
        raise ValidationError(f"{unknown[0][:50]!r} is none of {', '.join(mail_types.MEANINGS)}.")


def validate_pairs(pairs: object) -> None:
    """Check a job's metadata or a node's attributes."""
    if not isinstance(pairs, dict) or len(pairs) > MAX_PAIRS:
        raise ValidationError(f"Give an object that maps at most {MAX_PAIRS} keys to text.")
    for key, value in pairs.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", key):
            raise ValidationError(f"{key[:70]!a} is no key. Use up to 64 letters, digits and _.")
        if not (isinstance(value, str) and value.isprintable() and len(value) <= MAX_VALUE_LENGTH):
            raise ValidationError(
                f"The value of {key} must be one line of at most {MAX_VALUE_LENGTH} characters."
            )


def validate_environment(variables: object) -> None:
    if not isinstance(variables, dict):
        raise ValidationError("Give an object that maps names to text.")
    for name, value in variables.items():
        if not re.fullmatch(r"[^=\s\x00\ud800-\udfff]+", name):
            raise ValidationError(f"{name[:50]!r} cannot be the name of a variable.")
        if not isinstance(value, str) or re.search(r"[\x00\ud800-\udfff]", value):
            raise ValidationError(f"The value of {name[:50]} must be text, with no NUL in it.")
        if len(f"{name}={value}".encode()) > MAX_VARIABLE_BYTES:
            raise ValidationError(f"{name[:50]} is over Linux's limit of 128 KB for a variable.")


def validate_hostlist(hosts: str) -> None:
    try:
        values.hosts(hosts)
    except ValueError as error:
        raise ValidationError(str(error)) from None


def validate_rlimits(limits: object) -> None:
    if not isinstance(limits, dict):
        raise ValidationError("Give an object that maps names of limits to numbers.")
    for name, value in limits.items():
        if name not in process_limits.NAMES:
            raise ValidationError(f"The limits are {', '.join(process_limits.NAMES)}.")
        if type(value) is not int or not process_limits.UNLIMITED <= value < 2**63:
            raise ValidationError(f"Give {name} as a whole number, or -1 for no limit.")


def validate_sbatch(options: object) -> None:
    if not isinstance(options, dict):
        raise ValidationError("Give an object that maps sbatch's long options to text.")
    for name, value in options.items():
        if name not in SYNTAX.values:
            raise ValidationError(f"sbatch has no option {name[:50]!a}. Give it without dashes.")
        if not isinstance(value, str) or re.search(r"[\x00\ud800-\udfff]", value):
            raise ValidationError(f"The value of {name} must be text, with no NUL in it.")
        if len(value) > MAX_OPTION_LENGTH:
            raise ValidationError(f"{name} is over {MAX_OPTION_LENGTH:,} characters long.")


def validate_labels(labels: object) -> None:
    if not isinstance(labels, list) or len(labels) > MAX_LABELS:
        raise ValidationError(f"Give a list of at most {MAX_LABELS} labels.")
    for label in labels:
        if not isinstance(label, str) or not re.fullmatch(LABEL_PATTERN, label):
            raise ValidationError(
                f"{ascii(label)[:70]} is no label. Use up to 64 letters, digits and . _ - : = / +."
            )


def validate_namespaces(names: object) -> None:
    if not isinstance(names, list) or len(names) > MAX_NAMESPACES:
        raise ValidationError(f"Give a list of at most {MAX_NAMESPACES} namespaces.")
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(
            r"[a-z0-9]([a-z0-9-]{,61}[a-z0-9])?", name
        ):
            raise ValidationError(
                f"{ascii(name)[:70]} is no namespace. Use up to 63 small letters, digits and -."
            )
