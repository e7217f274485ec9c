"""A chart that overlays several runs, each timed from its own start."""

from collections.abc import Mapping
from typing import Any

from core import charts
from profiling.charts import lines
from profiling.charts.timelines import memory_metric, origin
from profiling.models import ProfileRun
from profiling.series.metrics import Metric, MetricTable


def comparison(tables: Mapping[ProfileRun, MetricTable], metric: Metric) -> dict[str, Any] | None:
    found = []
    for number, (run, table) in enumerate(tables.items()):
        times, values = table.curve(memory_metric(run) if metric == Metric.MEMORY else metric)
        found.append(lines.ChartLine(str(run), times - origin(run), values, charts.series(number)))
    time = lines.time_scale(max((run.span_s for run in tables), default=0))
    return lines.figure(found, metric, time, height=380, uirevision=metric.name)
