"""What a page is made of. Each figure is drawn by the macro of its name in `figures.html`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabgraph.report.plots import Plot


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    text: str
    error: float = 0.0
    alarming: bool = False


@dataclass(frozen=True)
class Bars:
    bars: Sequence[Bar]
    reach: float = 0.0  # the least value of a full bar, so that small values look small

    def share(self, value: float) -> float:
        """A value's length, in percent of the track."""
        full = max(self.reach, *(bar.value + bar.error for bar in self.bars))
        return round(100 * max(value, 0) / (full or 1), 1)


@dataclass(frozen=True)
class Table:
    """The first `text_columns` are aligned left. `bold` holds (row, column) pairs."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    bold: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True)
class HeatMap:
    """A square matrix. `shades` run from 0 to 1; negative ones are drawn in the warning colour."""

    names: Sequence[str]
    shades: np.ndarray
    texts: Sequence[Sequence[str]]
    written: bool  # whether the texts stand in the cells, or only show on hovering
    across: str = ""
    down: str = ""


@dataclass(frozen=True)
class Network:
    """Named nodes on a circle, and links (first, second, strength from 0 to 1) between them."""

    names: Sequence[str]
    links: Sequence[tuple[int, int, float]]

    @property
    def places(self) -> list[tuple[float, float]]:
        """On the unit circle, and none at its very top or bottom, where names would collide."""
        half = math.ceil(len(self.names) / 2)
        heights = np.linspace(-1, 1, 2 * half + 1)[1::2]
        right = [(math.sqrt(1 - height**2), float(height)) for height in heights]
        return [*right, *((-x, y) for x, y in reversed(right))][: len(self.names)]


@dataclass(frozen=True)
class Panel:
    title: str
    figure: Plot | Bars | Table | HeatMap | Network | None
    caption: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Tile:
    """A headline score, and those of the references as (name, value)."""

    name: str
    value: str
    margin: str
    references: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Quality:
    """The answer to "is this model good?"."""

    tone: str  # good, fair or bad
    answer: str
    evidence: str
    tiles: Sequence[Tile] = ()


@dataclass(frozen=True)
class Page:
    subject: str
    quality: Quality
    sections: Sequence[Section]
