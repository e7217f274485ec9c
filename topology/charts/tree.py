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


class VertexStyle(NamedTuple):
    legend: str
    colour: str
    symbol: str = "circle"
    dash: str = "solid"
    width: float = 1.1


@dataclass
class Vertex:
    label: str
    hover: str
    style: VertexStyle
    url: str = ""
    opens: bool = False
    """It has children that are drawn only once it is opened."""
    children: list["Vertex"] = field(default_factory=list)
    x: int = 0
    y: float = 0


class Tree(Protocol[K]):
    """What `draw` needs to know of a tree. The root's key is None.

    `vertex` gives the vertex for a key, and `group_vertex` one for several keys. `query` gives the
    URL parameters that open the drawing at a key.
    """

    def children(self, key: K | None) -> Sequence[K]: ...
    def style(self, key: K) -> VertexStyle: ...
    def vertex(self, key: K | None) -> Vertex: ...
    def group_vertex(self, keys: Sequence[K]) -> Vertex: ...
    def path_to(self, key: K) -> Sequence[K]: ...
    def query(self, key: K | None) -> dict[str, str]: ...


class Drawing(NamedTuple):
    figure: dict[str, Any]
    trail: list[Vertex]
    """The breadcrumbs, from the root to where the drawing starts."""
    links: list[Vertex]
    """Links to the branches, for those who use a keyboard."""


def parse_span(query: Mapping[str, Any]) -> slice:
    match = re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", query.get("span", ""))
    return slice(int(match[1]), int(match[2])) if match else slice(0, None)


def draw(tree: Tree[K], focus: K | None, span: slice, *, linked: bool = True) -> Drawing:
    builder = _Builder(tree, linked)
    root = builder.build(focus, span)
    path: list[K | None] = [None, *(tree.path_to(focus) if focus is not None else [])]
    is_top = focus is None and span.stop is None
    trail = [] if is_top else [builder.vertex(key) for key in path[:1] + path[1:][-5:]]
    return Drawing(_figure(root), trail, [vertex for vertex in root.children if vertex.url])


class _Builder(Generic[K]):
    def __init__(self, tree: Tree[K], linked: bool) -> None:
        self.tree, self.linked = tree, linked

    def vertex(self, key: K | None) -> Vertex:
        vertex = self.tree.vertex(key)
        vertex.url = self.url(key) if vertex.opens or self.tree.children(key) else ""
        return vertex

    def group_vertex(self, keys: Sequence[K], url: str) -> Vertex:
        vertex = self.tree.group_vertex(keys)
        vertex.url = url
        return vertex

    def url(self, key: K | None, **more: str) -> str:
        return f"?{urlencode(self.tree.query(key) | more)}#drawing" if self.linked else ""

    def build(self, focus: K | None, span: slice) -> Vertex:
        root, keys = self.vertex(focus), self.tree.children(focus)[span]
        if span.stop is None:
            root.url = ""  # It would lead to this same drawing.
        if len(keys) > MAX_ROWS:
            root.children = list(self.batches(focus, keys, span.start))
            return root
        root.children = [self.vertex(key) for key in keys]
        frontier, rows = list(zip(keys, root.children, strict=True)), len(keys)
        for column in range(2, MAX_COLUMNS + 1):
            frontier = [(key, vertex) for key, vertex in frontier if self.tree.children(key)]
            rows -= len(frontier)
            # The finest view that fits: every child, only those that lead on, or none singly.
            for singly in ("all", "branches", "none")[2 * (column == MAX_COLUMNS) :]:
                plans = [self.plan(key, singly) for key, _ in frontier]
                if rows + sum(map(len, plans)) <= MAX_ROWS:
                    break
            rows += sum(map(len, plans))
            further = []
            for (key, vertex), plan in zip(frontier, plans, strict=True):
                for batch in plan:
                    vertex.children.append(
                        self.vertex(batch[0])
                        if len(batch) == 1
                        else self.group_vertex(batch, self.url(key))
                    )
                    further += [(batch[0], vertex.children[-1])] * (len(batch) == 1)
            frontier = further
        return root

    def plan(self, key: K, singly: str) -> list[list[K]]:
        alone: list[list[K]] = []
        together: dict[VertexStyle, list[K]] = {}
        for child in self.tree.children(key):
            if singly == "all" or (singly == "branches" and self.tree.children(child)):
                alone.append([child])
            else:
                together.setdefault(self.tree.style(child), []).append(child)
        return alone + list(together.values())

    def batches(self, focus: K | None, keys: Sequence[K], start: int) -> Iterator[Vertex]:
        size = math.ceil(len(keys) / MAX_BATCHES)
        runs = [list(run) for _, run in groupby(keys, self.tree.style)]
        for run in runs if len(runs) <= MAX_BATCHES else [list(keys)]:
            for offset in range(0, len(run), size):
                batch = run[offset : offset + size]
                url = self.url(focus, span=f"{start}-{start + len(batch)}")
                yield self.group_vertex(batch, url) if len(batch) > 1 else self.vertex(batch[0])
                start += len(batch)


def _place(vertex: Vertex, x: int, row: int) -> int:
    """Position a vertex and those below it, and return the next free row."""
    vertex.x, vertex.y = x, row
    for child in vertex.children:
        row = _place(child, x + 1, row)
    if vertex.children:
        vertex.y = (vertex.children[0].y + vertex.children[-1].y) / 2
    return row + (not vertex.children)


def _edges(vertex: Vertex) -> Iterator[tuple[Vertex, Vertex]]:
    for child in vertex.children:
        yield vertex, child
        yield from _edges(child)


def _figure(root: Vertex) -> dict[str, Any]:
    rows, edges = _place(root, 0, 0), list(_edges(root))
    vertices = [root, *(child for _, child in edges)]
    styles = list(dict.fromkeys(vertex.style for vertex in vertices))
    traces = [_lines([edge for edge in edges if edge[1].style == style], style) for style in styles]
    traces.append(_stems([vertex for vertex in vertices if vertex.children]))
    traces += [
        _markers([vertex for vertex in vertices if vertex.style == style], style)
        for style in styles
    ]
    columns = max(vertex.x for vertex in vertices)
    return charts.figure(
        traces,
        height=70 + rows * (44 if rows <= 8 else 30 if rows <= 18 else 20),
        showlegend=True,
        annotations=[_label(vertex, 100 // (columns + 1)) for vertex in vertices],
        xaxis={"visible": False, "range": [-0.06, columns + 1.15], "fixedrange": True},
        yaxis={"visible": False, "range": [rows - 0.4, -0.9], "fixedrange": True},
    )


def _lines(edges: Sequence[tuple[Vertex, Vertex]], style: VertexStyle) -> charts.Trace:
    is_plain = style.dash == "solid"
    return charts.scatter(
        x=[x for parent, child in edges for x in (parent.x + FORK, child.x, None)],
        y=[y for parent, child in edges for y in (parent.y, child.y, None)],
        mode="lines",
        line={
            "color": charts.EDGE if is_plain else style.colour,
            "dash": style.dash,
            "width": style.width,
        },
        hoverinfo="skip",
        showlegend=False,
    )


def _stems(vertices: Sequence[Vertex]) -> charts.Trace:
    return charts.scatter(
        x=[x for vertex in vertices for x in (vertex.x, vertex.x + FORK, None)],
        y=[y for vertex in vertices for y in (vertex.y, vertex.y, None)],
        mode="lines",
        line={"color": charts.EDGE, "width": 1.1},
        hoverinfo="skip",
        showlegend=False,
    )


def _label(vertex: Vertex, max_length: int) -> dict[str, Any]:
    text = charts.text(vertex.label, max_length if vertex.children else max_length * 4 // 3)
    place = {"x": vertex.x, "y": vertex.y, "xanchor": "left", "xshift": 6, "showarrow": False}
    # An annotation has no `customdata`, so charts.js follows its name.
    link = {"name": vertex.url, "captureevents": True} if vertex.url else {}
    return place | link | {"text": text, "font": {"size": 11}, "bgcolor": charts.PANEL}


def _markers(vertices: Sequence[Vertex], style: VertexStyle) -> charts.Trace:
    def hover(vertex: Vertex) -> str:
        lines = [part for line in vertex.hover.split("\n") for part in textwrap.wrap(line, 60)]
        return "<br>".join(map(charts.text, lines))

    return charts.scatter(
        x=[vertex.x for vertex in vertices],
        y=[vertex.y for vertex in vertices],
        mode="markers",
        name=style.legend,
        showlegend=bool(style.legend),
        marker={"symbol": style.symbol, "size": 9, "color": style.colour, "opacity": 1},
        cliponaxis=False,
        hoverinfo="text",
        hovertext=[hover(vertex) for vertex in vertices],
        customdata=[vertex.url for vertex in vertices],
    )
