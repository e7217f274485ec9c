"""Several runs on one chart, each from its own start."""

from collections.abc import Mapping
from typing import Any

from core import charts
from profiling.charts import lines
from profiling.charts.timelines import memory_level, origin
from profiling.models import ProfileRun
from profiling.series.levels import Level, Sheet


def comparison(sheets: Mapping[ProfileRun, Sheet], level: Level) -> dict[str, Any] | None:
    found = []
    for number, (run, sheet) in enumerate(sheets.items()):
        times, values = sheet.curve(memory_level(run) if level == Level.MEMORY else level)
        found.append(lines.Line(str(run), times - origin(run), values, charts.series(number)))
    time = lines.time_scale(max((run.span_s for run in sheets), default=0))
    return lines.figure(found, level, time, height=380, uirevision=level.name)
