"""The map of a pool's nodes, and its last day. Both are plain markup, and need no Plotly."""

from dataclasses import dataclass
from typing import NamedTuple

from django.urls import reverse

from core.words import counted, duration, listed
from scheduler.queries.node_history import STEPS, USES, History, Series
from scheduler.queries.node_map import NodeMap, Tile, Use

MAX_CELLS = 16
"""A node with more GPUs than this is drawn as a bar."""
NOUNS = {"gpus": "GPU", "cpus": "CPU"}
HEIGHT = 100


@dataclass(frozen=True)
class DrawnTile:
    tile: Tile
    url: str

    @property
    def has_cells(self) -> bool:
        return 0 < len(self.tile.gpus) <= MAX_CELLS

    @property
    def parts(self) -> list[tuple[Use, int]]:
        return [(use, self.tile.counts[use]) for use in Use if self.tile.counts[use]]

    @property
    def noun(self) -> str:
        return NOUNS[self.tile.resource]

    @property
    def caption(self) -> str:
        counts = self.tile.counts
        for use in (Use.DOWN, Use.DRAINED, Use.RESETTING):
            if counts[use] and self.tile.node:
                return str(use.label)
        return f"{counts[Use.FREE]:,} of {counted(self.tile.total, self.noun)} free"

    @property
    def sentence(self) -> str:
        parts = [f"{count:,} {use.label.lower()}" for use, count in self.parts]
        return f"{counted(self.tile.total, self.noun)}: {listed(parts, len(Use))}."


class Strip(NamedTuple):
    """A tile's history, as SVG paths in a box of STEPS by HEIGHT."""

    drawn: DrawnTile
    paths: list[tuple[Use, str]]
    held_percent: int
    idle_percent: int


def now(node_map: NodeMap) -> dict[str, object]:
    """Return the context of `_map.html`."""
    whole = node_map.whole and DrawnTile(node_map.whole, "")
    tiles = [_drawn(node_map, tile) for tile in node_map.tiles]
    return {"whole": whole, "tiles": tiles, "at": node_map.at}


def last_day(node_map: NodeMap, history: History) -> dict[str, object]:
    """Return the context of `_map_history.html`. The strip of all nodes comes first."""
    assert node_map.whole
    drawn = [_drawn(node_map, tile) for tile in node_map.tiles]
    strips = [_strip(*pair) for pair in zip(drawn, history.tiles, strict=True)]
    if len(strips) > 1:
        strips.insert(0, _strip(DrawnTile(node_map.whole, ""), history.whole))
    span_s = round(history.step_s * STEPS)
    ticks = [f"{duration(span_s).replace('1 d', '24 h')} ago", duration(span_s / 2), "now"]
    return {"history": history, "strips": strips, "ticks": ticks, "uses": USES, "steps": STEPS}


def _drawn(node_map: NodeMap, tile: Tile) -> DrawnTile:
    if tile.node:
        return DrawnTile(tile, reverse("node", args=[tile.node]))
    page = reverse("pool-map", args=[node_map.pool.name])
    return DrawnTile(tile, f"{page}?offset={tile.offset}&size={tile.size}")


def _strip(drawn: DrawnTile, series: Series) -> Strip:
    total, below, paths = drawn.tile.total, [0.0] * STEPS, []
    for use in USES:
        below = [a + b for a, b in zip(below, series[use], strict=True)]
        if any(series[use]):
            outline = "".join(f"V{HEIGHT * (1 - each / total):.0f}h1" for each in below)
            paths.append((use, f"M0 {HEIGHT}{outline}V{HEIGHT}z"))
    held, idle = (100 * sum(series[use]) / STEPS / total for use in (Use.HELD, Use.IDLE))
    # Each path reaches down to the floor, so the tallest is painted first.
    return Strip(drawn, paths[::-1], round(held + idle), round(idle))
