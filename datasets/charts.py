"""Charts of a dataset's tokens, and of its benchmarks."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from core import charts
from datasets.models import Benchmark, Dataset

Figure = dict[str, Any] | None

NAMED_BYTES = {0: "NUL", 9: "tab", 10: "LF", 13: "CR", 32: "space"}
DASHES = ("solid", "dot")
MAX_LINES = charts.SERIES * len(DASHES)


class History(NamedTuple):
    figure: Figure
    left_out: int = 0
    """How many of the slowest settings are not drawn."""


def histogram(dataset: Dataset) -> Figure:
    if not dataset.contents:
        return None
    traces: list[charts.Trace] = []
    width, is_bytes = dataset.bin_width, dataset.unit == "byte"
    for n, split in enumerate(dataset.described_splits):
        present = [value for value, count in enumerate(split["histogram"]) if count]
        total = sum(split["histogram"])
        shown = {
            "x": [value * width for value in present],
            "y": [split["histogram"][value] / total for value in present],
            "hovertext": [_byte(value) if is_bytes else _ids(value, width) for value in present],
            "hovertemplate": "%{hovertext}: %{y:.3~%}",
            "name": split["name"],
        }
        colour = {"color": charts.series(n + 1)}
        if n:
            dot = colour | {"symbol": n, "size": 4}
            traces.append(charts.scatter(**shown, mode="markers", marker=dot))
        else:
            traces.append(charts.bar(**shown, marker=colour, width=0.8 * width))
    return charts.figure(
        traces,
        height=290,
        showlegend=True,
        hovermode="x unified",
        xaxis={"title": charts.title("Byte"), "tick0": 0, "dtick": 32}
        if is_bytes
        else {"title": charts.title("Token id" + f", in bins of {width:,}" * (width > 1))},
        yaxis={"type": "log", "tickformat": ".1~p", "dtick": 1, "fixedrange": True},
    )


def sweep(run: Benchmark) -> Figure:
    """Chart speed against sequence length, or against batch size if there is only one length."""
    points, unit = run.points, f"{run.unit}/s"
    x_field, line_field, word = "seq_len", "batch_size", "Batch"
    if len({point["seq_len"] for point in points}) == 1:
        x_field, line_field, word = line_field, x_field, "Length"
    lines = defaultdict(list)
    for point in points:
        lines[point[line_field]].append(point)
    traces = []
    for n, (value, own) in enumerate(lines.items()):
        xs, ys = [point[x_field] for point in own], [point["rate"] for point in own]
        spread = {
            "array": [p["highest"] - p["rate"] for p in own],
            "arrayminus": [p["rate"] - p["lowest"] for p in own],
            "thickness": 1,
        }
        style = {
            "mode": "lines+markers",
            "legendgroup": str(value),
            "marker": {"symbol": n % charts.SERIES},
            "hovertemplate": "%{y:.3s}" + unit,
        }
        name, colour = f"{word} {value:,}", charts.series(n + 1)
        traces += [
            charts.scatter(x=xs, y=ys, error_y=spread, name=name, line={"color": colour}, **style),
            charts.scatter(
                x=xs,
                y=[point["slicing"] for point in own],
                name=f"{name}, slicing",
                line={"color": colour, "dash": "dot", "width": 1},
                showlegend=False,
                **style,
            ),
        ]
    title = charts.title("Sequence length" if x_field == "seq_len" else "Batch size")
    ticks = sorted({point[x_field] for point in points})
    xaxis = {"type": "log", "title": title, "tickvals": ticks, "tickformat": ",d"}
    speeds = [step * 10**power for power in range(3, 13) for step in (1, 3)]
    yaxis = {"type": "log", "tickvals": speeds, "tickformat": "~s", "ticksuffix": f"{unit} "}
    return charts.figure(traces, height=360, showlegend=True, xaxis=xaxis, yaxis=yaxis)


def history(runs: Sequence[Benchmark]) -> History:
    """Chart the speed over time of each setting, or of the fastest. `runs` are newest first."""
    lines = defaultdict(list)
    for run in runs:
        for point in run.points:
            lines[point["seq_len"], point["batch_size"]].append((run, point["rate"]))
    by_speed = sorted(lines, key=lambda shape: -max(speed for _, speed in lines[shape]))
    traces = [
        charts.scatter(
            x=[run.created_at for run, _ in lines[shape]],
            y=[speed for _, speed in lines[shape]],
            customdata=[run.get_absolute_url() for run, _ in lines[shape]],
            name="{:,} × {:,}".format(*shape),
            mode="lines+markers",
            marker={"symbol": n, "size": 7},
            line={"color": charts.series(n + 1), "width": 1.5, "dash": DASHES[n // charts.SERIES]},
        )
        for n, shape in enumerate(sorted(by_speed[:MAX_LINES]))
    ]
    if not traces:
        return History(None)
    unit = next(run.unit for run in runs if run.result)
    first, last = runs[-1].created_at, runs[0].created_at
    margin = max((last - first) / 20, timedelta(minutes=10))
    xaxis = {"title": charts.title("UTC"), "nticks": 5, "range": [first - margin, last + margin]}
    yaxis = {"tickformat": "~s", "ticksuffix": f"{unit}/s ", "rangemode": "tozero"}
    height = 260 + 8 * len(traces)  # The legend takes its room from the plot.
    figure = charts.figure(traces, height=height, showlegend=True, xaxis=xaxis, yaxis=yaxis)
    return History(figure, len(by_speed[MAX_LINES:]))


def _byte(value: int) -> str:
    shown = NAMED_BYTES.get(value) or (chr(value) if 32 < value < 127 else "")
    return charts.text(f"0x{value:02x} {shown}".strip())


def _ids(bin_number: int, width: int) -> str:
    first = bin_number * width
    return f"{first:,}" + f" to {first + width - 1:,}" * (width > 1)
