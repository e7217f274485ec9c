"""One run's charts over time, each with a line for the amount that it requested."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from core import charts
from profiling.charts import lines
from profiling.charts.lines import ChartLine
from profiling.models import ProfileRun
from profiling.series.metrics import WHOLE_JOB, GroupBy, Metric, MetricTable, TaskGroup
from profiling.series.schema import BATCH, step_order

Figure = dict[str, Any] | None


class RunCharts:
    def __init__(
        self,
        run: ProfileRun,
        tables: Mapping[TaskGroup, MetricTable],
        by: GroupBy,
        between: tuple[int, int] | None = None,
    ) -> None:
        self.run, self.tables, self.by, self.between = run, tables, by, between
        self.zero = origin(run)
        self.groups = sorted((group for group in tables if group.by == by), key=_order)
        self.has_hosts = len({group.host for group in self.groups}) > 1
        self.memory_metric = memory_metric(run)
        self.gaps = list(run.gaps.all())

    @property
    def omits_groups(self) -> bool:
        return len(self.groups) > charts.SERIES

    def memory(self) -> Figure:
        found = list(self._lines(self.memory_metric))
        if (self.run.peak_mapped_kib or 0) > (self.run.peak_memory_kib or 0) / 2 + 16 * 1024:
            found.append(
                self._whole_job_line("Mapped files, not counted", Metric.MAPPED, charts.EDGE, "dot")
            )
        return self._figure(found, self.memory_metric, requested=(self.run.memory_mb or 0) * 1024)

    def cpu(self) -> Figure:
        return self._figure(list(self._lines(Metric.CPU)), Metric.CPU, (self.run.cpus or 0) * 100)

    def reading(self) -> Figure:
        return self._figure(list(self._lines(Metric.READ)), Metric.READ)

    def writing(self) -> Figure:
        return self._figure(list(self._lines(Metric.WRITE)), Metric.WRITE)

    def gpu(self) -> Figure:
        return self._figure(list(self._lines(Metric.GPU)), Metric.GPU, self.run.gpus * 100)

    def gpu_memory(self) -> Figure:
        return self._figure(list(self._lines(Metric.GPU_MEMORY)), Metric.GPU_MEMORY)

    def _lines(self, metric: Metric) -> Iterator[ChartLine]:
        """Yield a line for the total, and one for each of the groups with the highest peaks."""
        curves = {group: self.tables[group].curve(metric) for group in self.groups}
        peaks = {group: values.max() for group, (_, values) in curves.items() if len(values)}
        highest = set(sorted(peaks, key=peaks.__getitem__, reverse=True)[: charts.SERIES])
        shown = [group for group in self.groups if group in highest]
        if len(peaks) > 1 and self.by != "host":
            yield self._whole_job_line("Total", metric, charts.INK, "dot")
        for group in shown:
            times, values = curves[group]
            number = (shown if self.omits_groups else self.groups).index(group)
            yield ChartLine(self._name(group), times - self.zero, values, charts.series(number))

    def _whole_job_line(self, name: str, metric: Metric, colour: str, dash: str) -> ChartLine:
        times, values = self.tables[WHOLE_JOB].curve(metric) if self.tables else (np.empty(0),) * 2
        return ChartLine(name, times - self.zero, values, colour, dash)

    def _name(self, group: TaskGroup) -> str:
        if group.step is None:
            return group.host or "No host"
        name = f"Step {group.step}"
        if group.task is not None and group.step != BATCH:
            name += f", task {group.task}"
        return f"{name} on {group.host}" if self.has_hosts else name

    def _figure(self, found: list[ChartLine], metric: Metric, requested: float = 0) -> Figure:
        if not any(len(line.values) for line in found):
            return None
        end = (self.run.last_sample or 0) - self.zero
        ends = np.array(self.between) - self.zero if self.between else np.array([0, end])
        if requested:
            requested *= 1 if self.by == "host" else self.run.nodes
            failed = charts.colour("failed")
            found.append(ChartLine("Asked for", ends * 1.0, np.full(2, requested), failed, "dash"))
        time = lines.time_scale(end)
        shade = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
        shade |= {"fillcolor": charts.LINE, "line": {"width": 0}, "label": {"text": "Gap"}}
        return lines.figure(
            found,
            metric,
            time,
            xaxis={"range": (ends / time.divisor).tolist()} if self.between or end > 60 else {},
            uirevision=f"{self.by} {self.between} {time.unit}",
            meta={"seconds_per_unit": time.divisor},
            shapes=[
                shade
                | {"x0": (gap.start.timestamp() - self.zero - 1) / time.divisor}
                | {"x1": (gap.end.timestamp() - self.zero) / time.divisor}
                for gap in self.gaps
            ],
        )


def origin(run: ProfileRun) -> int:
    """Return the time at which charts start.

    Shunter's nodes take their first sample one second into the job, so their runs start earlier.
    """
    return (run.first_sample or 0) - (run.peak_memory_kib is not None)


def memory_metric(run: ProfileRun) -> Metric:
    """Choose the memory that Shunter's nodes measure if the run has it, and otherwise RSS."""
    return Metric.MEMORY if run.peak_memory_kib is not None else Metric.RSS


def _order(group: TaskGroup) -> tuple[object, ...]:
    return step_order(group.step or ""), step_order(group.task or ""), group.host or ""
