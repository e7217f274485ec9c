"""Any tree, drawn left to right from one point in it, in as much detail as stays readable."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Generic, NamedTuple, Protocol, TypeVar
from urllib.parse import urlencode

from core import charts

MAX_ROWS, MAX_COLUMNS, MAX_BATCHES = 34, 3, 16
# Edges run straight on behind a label, and fan out only where it has ended.
FORK = 0.72
K = TypeVar("K")


class Look(NamedTuple):
    legend: str
    colour: str
    symbol: str = "circle"
    dash: str = "solid"
    width: float = 1.1


@dataclass
class Twig:
    label: str
    hover: str
    look: Look
    url: str = ""
    children: list["Twig"] = field(default_factory=list)
    x: int = 0
    y: float = 0


class Tree(Protocol[K]):
    """What `draw` needs to know of a tree. The root's key is None.

    `one` gives the vertex for a key, and `many` a vertex that stands for several. `query` gives the
    URL parameters that open the drawing at a key.
    """

    def children(self, key: K | None) -> Sequence[K]: ...
    def look(self, key: K) -> Look: ...
    def one(self, key: K | None) -> Twig: ...
    def many(self, keys: Sequence[K]) -> Twig: ...
    def path_to(self, key: K) -> Sequence[K]: ...
    def query(self, key: K | None) -> dict[str, str]: ...


class Drawing(NamedTuple):
    figure: dict[str, Any]
    trail: list[Twig]
    """The breadcrumbs, from the root to where the drawing starts."""
    links: list[Twig]
    """Links to the branches, for those who use a keyboard."""


def parse_span(query: Mapping[str, Any]) -> slice:
    match = re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", query.get("span", ""))
    return slice(int(match[1]), int(match[2])) if match else slice(0, None)


def draw(tree: Tree[K], focus: K | None, span: slice) -> Drawing:
    builder = _Builder(tree)
    root = builder.build(focus, span)
    path: list[K | None] = [None, *(tree.path_to(focus) if focus is not None else [])]
    is_top = focus is None and span.stop is None
    trail = [] if is_top else [builder.one(key) for key in path[:1] + path[1:][-5:]]
    return Drawing(_figure(root), trail, [twig for twig in root.children if twig.url])


class _Builder(Generic[K]):
    def __init__(self, tree: Tree[K]) -> None:
        self.tree = tree

    def one(self, key: K | None) -> Twig:
        twig = self.tree.one(key)
        twig.url = self.url(key) if self.tree.children(key) else ""
        return twig

    def many(self, keys: Sequence[K], url: str) -> Twig:
        twig = self.tree.many(keys)
        twig.url = url
        return twig

    def url(self, key: K | None, **more: str) -> str:
        return f"?{urlencode(self.tree.query(key) | more)}#drawing"

    def build(self, focus: K | None, span: slice) -> Twig:
        root, keys = self.one(focus), self.tree.children(focus)[span]
        if len(keys) > MAX_ROWS:
            root.children = list(self.batches(focus, keys, span.start))
            return root
        root.children = [self.one(key) for key in keys]
        frontier, rows = list(zip(keys, root.children, strict=True)), len(keys)
        for column in range(2, MAX_COLUMNS + 1):
            frontier = [(key, twig) for key, twig in frontier if self.tree.children(key)]
            rows -= len(frontier)
            # The finest view that fits: every child, only those that lead on, or none singly.
            for singly in ("all", "branches", "none")[2 * (column == MAX_COLUMNS) :]:
                plans = [self.plan(key, singly) for key, _ in frontier]
                if rows + sum(map(len, plans)) <= MAX_ROWS:
                    break
            rows += sum(map(len, plans))
            further = []
            for (key, twig), plan in zip(frontier, plans, strict=True):
                for batch in plan:
                    twig.children.append(
                        self.one(batch[0]) if len(batch) == 1 else self.many(batch, self.url(key))
                    )
                    further += [(batch[0], twig.children[-1])] * (len(batch) == 1)
            frontier = further
        return root

    def plan(self, key: K, singly: str) -> list[list[K]]:
        alone: list[list[K]] = []
        together: dict[Look, list[K]] = {}
        for child in self.tree.children(key):
            if singly == "all" or (singly == "branches" and self.tree.children(child)):
                alone.append([child])
            else:
                together.setdefault(self.tree.look(child), []).append(child)
        return alone + list(together.values())

    def batches(self, focus: K | None, keys: Sequence[K], start: int) -> Iterator[Twig]:
        size = math.ceil(len(keys) / MAX_BATCHES)
        runs = [list(run) for _, run in groupby(keys, self.tree.look)]
        for run in runs if len(runs) <= MAX_BATCHES else [list(keys)]:
            for offset in range(0, len(run), size):
                batch = run[offset : offset + size]
                url = self.url(focus, span=f"{start}-{start + len(batch)}")
                yield self.many(batch, url) if len(batch) > 1 else self.one(batch[0])
                start += len(batch)


def _place(twig: Twig, x: int, row: int) -> int:
    """Position a vertex and those below it, and return the next free row."""
    twig.x, twig.y = x, row
    for child in twig.children:
        row = _place(child, x + 1, row)
    if twig.children:
        twig.y = (twig.children[0].y + twig.children[-1].y) / 2
    return row + (not twig.children)


def _edges(twig: Twig) -> Iterator[tuple[Twig, Twig]]:
    for child in twig.children:
        yield twig, child
        yield from _edges(child)


def _figure(root: Twig) -> dict[str, Any]:
    rows, edges = _place(root, 0, 0), list(_edges(root))
    twigs = [root, *(child for _, child in edges)]
    looks = list(dict.fromkeys(twig.look for twig in twigs))
    traces = [_lines([edge for edge in edges if edge[1].look == look], look) for look in looks]
    traces.append(_stems([twig for twig in twigs if twig.children]))
    traces += [_markers([twig for twig in twigs if twig.look == look], look) for look in looks]
    columns = max(twig.x for twig in twigs)
    return charts.figure(
        traces,
        height=70 + rows * (44 if rows <= 8 else 30 if rows <= 18 else 20),
        showlegend=True,
        annotations=[_label(twig, 100 // (columns + 1)) for twig in twigs],
        xaxis={"visible": False, "range": [-0.06, columns + 1.15], "fixedrange": True},
        yaxis={"visible": False, "range": [rows - 0.4, -0.9], "fixedrange": True},
    )


def _lines(edges: Sequence[tuple[Twig, Twig]], look: Look) -> charts.Trace:
    is_plain = look.dash == "solid"
    return charts.scatter(
        x=[x for parent, child in edges for x in (parent.x + FORK, child.x, None)],
        y=[y for parent, child in edges for y in (parent.y, child.y, None)],
        mode="lines",
        line={
            "color": charts.EDGE if is_plain else look.colour,
            "dash": look.dash,
            "width": look.width,
        },
        hoverinfo="skip",
        showlegend=False,
    )


def _stems(twigs: Sequence[Twig]) -> charts.Trace:
    return charts.scatter(
        x=[x for twig in twigs for x in (twig.x, twig.x + FORK, None)],
        y=[y for twig in twigs for y in (twig.y, twig.y, None)],
        mode="lines",
        line={"color": charts.EDGE, "width": 1.1},
        hoverinfo="skip",
        showlegend=False,
    )


def _label(twig: Twig, max_length: int) -> dict[str, Any]:
    text = charts.text(twig.label, max_length if twig.children else max_length * 4 // 3)
    place = {"x": twig.x, "y": twig.y, "xanchor": "left", "xshift": 6, "showarrow": False}
    return place | {"text": text, "font": {"size": 11}, "bgcolor": charts.PANEL}


def _markers(twigs: Sequence[Twig], look: Look) -> charts.Trace:
    def hover(twig: Twig) -> str:
        lines = [part for line in twig.hover.split("\n") for part in textwrap.wrap(line, 60)]
        return "<br>".join(map(charts.text, lines))

    return charts.scatter(
        x=[twig.x for twig in twigs],
        y=[twig.y for twig in twigs],
        mode="markers",
        name=look.legend,
        showlegend=bool(look.legend),
        marker={"symbol": look.symbol, "size": 9, "color": look.colour, "opacity": 1},
        cliponaxis=False,
        hoverinfo="text",
        hovertext=[hover(twig) for twig in twigs],
        customdata=[twig.url for twig in twigs],
    )
