"""The style that all charts share. Colours are CSS variables, which charts.js fills in.

Figures are Plotly's plain JSON. Its classes take longer to check one than a page takes to make it,
so only the tests have them do that.
"""

import html
from collections.abc import Sequence
from typing import Any

INK = "var(--ink)"
MUTED = "var(--muted)"
LINE = "var(--line)"
EDGE = "var(--edge)"
PANEL = "var(--panel)"
BAND = "var(--band)"
SERIES = 8
TIME_UNITS = [("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1)]

Trace = dict[str, Any]


def scatter(**properties: Any) -> Trace:
    return {"type": "scatter", **properties}


def bar(**properties: Any) -> Trace:
    return {"type": "bar", **properties}


def colour(state: str) -> str:
    return f"var(--{state})"


def series(number: int) -> str:
    """Return the colour of a line that stands for no state. The colours repeat after SERIES."""
    return colour(f"series-{number % SERIES + 1}")


def title(words: str) -> dict[str, Any]:
    return {"text": words, "font": {"size": 12, "color": MUTED}}


def time_unit(span_s: float) -> tuple[str, int]:
    """Choose the unit for a time axis of that length, and return its name and its seconds."""
    return next(((name, s) for name, s in TIME_UNITS if span_s >= 3 * s), TIME_UNITS[-1])


def text(words: str, max_length: int = 200) -> str:
    """Truncate and escape users' text for a label, in which Plotly would read tags and `%{…}`."""
    shown = words if len(words) <= max_length else words[: max_length - 1] + "…"
    return html.escape(shown, quote=False).replace("%{", "%&#123;")


def named_rows(names: Sequence[str]) -> dict[str, Any]:
    """Return the y axis for bars at 0, 1, 2… from the top. As values, names may pass for dates."""
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [text(name, 24) + " " for name in names],
        "autorange": "reversed",
        "showgrid": False,
        "fixedrange": True,
    }


def figure(traces: list[Trace], *, height: int, **layout: Any) -> dict[str, Any]:
    axis = {"gridcolor": LINE, "zeroline": False, "automargin": True, "tickfont": {"color": MUTED}}
    defaults: dict[str, Any] = {
        "height": height,
        "margin": {"l": 4, "r": 20, "t": 4, "b": 4},
        "font": {"family": "var(--sans)", "size": 12, "color": INK},
        "paper_bgcolor": PANEL,
        "plot_bgcolor": PANEL,
        "hoverlabel": {"bgcolor": PANEL, "bordercolor": EDGE, "font": {"color": INK}},
        "hovermode": "closest",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": axis,
        "yaxis": axis,
        "uirevision": "keep the zoom when the data is refreshed",
    }
    return {"data": traces, "layout": _merged(defaults, layout)}


def _merged(defaults: Any, overrides: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(overrides, dict)):
        return overrides
    return defaults | {
        name: _merged(defaults.get(name), value) for name, value in overrides.items()
    }


def labelled_bars(rows: Sequence[tuple[str, float, str]], axis_title: str) -> dict[str, Any]:
    """Draw a horizontal bar for each name, value and the value in words."""
    names, values, labels = map(list, zip(*rows, strict=True))
    trace = bar(
        x=values,
        y=list(range(len(rows))),
        orientation="h",
        text=labels,
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
        marker={"color": colour("queued")},
    )
    return figure(
        [trace],
        height=70 + 28 * len(rows),
        margin={"r": 80},
        xaxis={"title": title(axis_title), "fixedrange": True},
        yaxis=named_rows(names),
    )
