"""Line charts over a job's time, shared by a run's page and the comparison."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from core import charts
from profiling.series.metrics import Metric, downsample
from profiling.series.tracks import FloatArray

POINTS = 600
# Fixed margins keep the charts' times above each other, and save Plotly a second drawing.
MARGIN = {"l": 60, "r": 20, "t": 30, "b": 28}
AXIS = {"ticklabelstandoff": 6, "automargin": False}
GAP_RATIO = 5
"""A line is broken where samples are this many times as far apart as is typical."""


class Scale(NamedTuple):
    unit: str
    divisor: float


class ChartLine(NamedTuple):
    name: str
    seconds: FloatArray
    """Seconds since the job's start."""
    values: FloatArray
    colour: str
    dash: str = "solid"


def time_scale(span_s: float) -> Scale:
    larger = (Scale("d", 86_400), Scale("h", 3600), Scale("min", 60))
    return next((scale for scale in larger if span_s >= 4 * scale.divisor), Scale("s", 1))


def value_scale(metric: Metric, highest: float) -> Scale:
    if metric in (Metric.CPU, Metric.GPU):
        return Scale("CPUs" if metric == Metric.CPU else "GPUs", 100)
    if metric in (Metric.READ, Metric.WRITE):
        return Scale("MB/s", 1) if highest >= 1 else Scale("KB/s", 1 / 1024)
    megabyte = 1 if metric == Metric.GPU_MEMORY else 1024
    return Scale("GB", 1024 * megabyte) if highest >= 2048 * megabyte else Scale("MB", megabyte)


def figure(
    lines: Sequence[ChartLine], metric: Metric, time: Scale, *, height: int = 230, **layout: Any
) -> dict[str, Any] | None:
    if not (lines := [line for line in lines if len(line.values)]):
        return None
    scale = value_scale(metric, max(line.values.max() for line in lines))
    title = charts.title(("Memory, " if metric in (Metric.MEMORY, Metric.RSS) else "") + scale.unit)
    return charts.figure(
        [_trace(line, time, scale) for line in lines],
        height=height,
        margin=MARGIN,
        showlegend=True,
        hovermode="x unified",
        xaxis={"ticksuffix": f" {time.unit}", "hoverformat": ".4~g", "showgrid": False, **AXIS}
        | layout.pop("xaxis", {}),
        yaxis={
            "title": title,
            "rangemode": "tozero",
            "fixedrange": True,
            "tickformat": ",~g",
            **AXIS,
        },
        **layout,
    )


def _trace(line: ChartLine, time: Scale, scale: Scale) -> charts.Trace:
    seconds, values = downsample(line.seconds, line.values, POINTS)
    xs: list[float | None] = (seconds / time.divisor).round(6).tolist()
    ys: list[float | None] = (values / scale.divisor).round(3).tolist()
    if len(apart := np.diff(line.seconds)):
        holes = line.seconds[:-1][apart > GAP_RATIO * np.percentile(apart, 75)]
        for index in np.unique(np.searchsorted(seconds, holes, "right"))[::-1].tolist():
            xs.insert(index, None)
            ys.insert(index, None)
    is_sparse = len(xs) < 30 and line.dash != "dash"
    return charts.scatter(
        name=charts.text(line.name, 40),
        x=xs,
        y=ys,
        mode="lines+markers" if is_sparse else "lines",
        line={"color": line.colour, "width": 1.5, "dash": line.dash},
        marker={"size": 5},
        hovertemplate=f"%{{y:,.3~f}} {scale.unit}",
    )
