"""Records a dataset's hashes and histograms, and tells a touched file from a changed one."""

import hashlib
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.db.models import Q
from django.utils import timezone

from core.models import RunState
from core.services import runs
from datasets import child, files, stamps
from datasets.models import Dataset, Survey
from datasets.probes.shards import Shard

RETRY_AFTER = timedelta(minutes=1)
MAX_NAMED = 100


def start_for_changed_files() -> None:
    """Start a survey of each dataset with a new stamp, to see whether a SHA-256 has changed.

    A `touch`, a `chmod` or a restored backup changes only the stamp.
    """
    retry_cutoff = timezone.now() - RETRY_AFTER
    busy = Q(state__in=Survey.UNFINISHED) | (~Q(state=RunState.DONE) & Q(heard_at__gt=retry_cutoff))
    for dataset in Dataset.objects.exclude(pk__in=Survey.objects.filter(busy).values("dataset")):
        if _is_needed(dataset, stamps.current(dataset.location)):
            runs.start(Survey(dataset=dataset, version=dataset.version))


def survey(run: Survey, progress: runs.Progress) -> dict[str, Any]:
    """Hash the shards that are new or have a new stamp, and no others."""
    dataset, now = run.dataset, stamps.read(run.dataset.location)
    if isinstance(now, str) or run.version != dataset.version or not _is_needed(dataset, now):
        raise runs.RunFailed("The file changed before it could be read.")
    known, is_first = dataset.files.all, dataset.contents is None
    asked = [
        each
        if now[each.name] == each.stamp
        else each._replace(sha256="", **now[each.name]._asdict())
        for each in known
    ]
    arguments = {"shards": asked, "token_type": dataset.token_type}
    found = child.probe("survey", progress, splits=dataset.layout * is_first, **arguments)
    if stamps.read(dataset.location) != now:
        raise runs.RunFailed("The file changed while it was being read.")

    def confirmed(shard: Shard) -> Shard:
        sha256 = found["hashes"].get(shard.name, shard.sha256)
        is_same = shard.sha256 in ("", sha256)
        return shard._replace(sha256=sha256, **now[shard.name]._asdict()) if is_same else shard

    shards = list(map(confirmed, known))
    fields: dict[str, Any] = {"shards": shards, "doubted_stamp": _digest(now)}
    if is_first:
        fields["contents"] = found["contents"] | {"sha256": _sha256([s.sha256 for s in shards])}
    Dataset.objects.filter(pk=dataset.pk, version=run.version).update(**fields)
    sha256 = _sha256([found["hashes"].get(each.name, each.sha256) for each in shards])
    return {"result": {"sha256": sha256, "hashed": list(found["hashes"])[:MAX_NAMED]}}


def _is_needed(dataset: Dataset, now: stamps.Stamps) -> bool:
    known = dataset.files.all
    has_changed = bool(stamps.describe_change(dataset.location, known, now))
    if dataset.contents is None:
        return not has_changed
    if isinstance(now, str) or not has_changed or _digest(now) == dataset.doubted_stamp:
        return False
    if {name: stamp.size for name, stamp in now.items()} != {s.name: s.size for s in known}:
        return False
    # The file that is hashed must be the one whose stamp is then believed.
    changed = (each for each in known if now[each.name] != each.stamp)
    return all(files.is_at(Path(each.path), now[each.name]) for each in changed)


def _digest(now: stamps.Stamps) -> str:
    return hashlib.sha256(repr(now).encode()).hexdigest()


def _sha256(hashes: Sequence[str]) -> str:
    """Return a single file's own hash, or else the hash of a line for each shard's."""
    lines = "".join(f"{each}\n" for each in hashes)
    return hashes[0] if len(hashes) == 1 else hashlib.sha256(lines.encode()).hexdigest()
