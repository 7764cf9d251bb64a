"""Lines, dots and columns on two axes, placed in an SVG's coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

GREY = -1


@dataclass(frozen=True)
class Series:
    """A series with no name stays out of the legend. `colour` is a place in the palette.

    An unseen series only stretches the axes.
    """

    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "marked", "guide", "dots", "faint", "columns", "unseen"] = "line"
    colour: int = 0


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float
    end: float
    whole: bool

    def __call__(self, values: ArrayLike) -> np.ndarray:
        share = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return (self.start + share * (self.end - self.start)).round(1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """About five round values, as (place, text)."""
        rough = (self.high - self.low) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        step = max(step, 1) if self.whole else step
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(float(self(value)), _tick_text(value, step)) for value in values]


@dataclass(frozen=True)
class Plot:
    """With no axis titles it is a map, and has no ticks. `names` are (text, x, y) on the plot."""

    width: ClassVar[int] = 480
    across: str
    up: str
    series: Sequence[Series]
    names: Sequence[tuple[str, float, float]] = ()

    @property
    def height(self) -> int:
        return 300 if self.across else 400

    @cached_property
    def x(self) -> Axis:
        return _axis([s.x for s in self.series], 62 if self.across else 12, self.width - 12)

    @cached_property
    def y(self) -> Axis:
        return _axis([s.y for s in self.series], self.height - (42 if self.across else 8), 8)

    def path(self, series: Series, style: str) -> str:
        x, y = self.x(series.x), self.y(series.y)
        points = [f"{a} {b}" for a, b in zip(x, y, strict=True) if np.isfinite(a + b)]
        # A dot is a stroke of no length with round ends: far smaller than a circle element.
        ending = {"dots": "h0", "faint": "h0", "columns": f"V{self.y(0)}"}.get(style)
        if ending:
            return "".join(f"M{point}{ending}" for point in points)
        return "M" + "L".join(points) if points else ""

    def column_width(self, series: Series) -> float:
        return round(min(40, 0.85 * np.diff(self.x(series.x)).min(initial=self.width)), 1)


def histogram(values: np.ndarray, edges: np.ndarray) -> list[Series]:
    """Columns that stand on zero. Values beyond the edges count in the outer columns."""
    counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
    return [
        Series("", (edges[1:] + edges[:-1]) / 2, counts, "columns"),
        Series("", edges[[0, -1]], [0, 0], "line", GREY),
    ]


def _axis(parts: Sequence[ArrayLike], start: float, end: float) -> Axis:
    values = np.concatenate([np.asarray(part, float) for part in parts])
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    margin = max(0.03 * (high - low), 1e-6 * abs(high)) if high > low else 0.1 * abs(high) or 1
    whole = bool((values % 1 == 0).all() and high - low > 1)
    return Axis(low - margin, high + margin, start, end, whole)


def _tick_text(value: float, step: float) -> str:
    if not value:
        return "0"
    if not 1e-5 <= step < 1e12:
        return f"{value:.3g}"
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if step >= size:
            return f"{value / size:,.0f}{suffix}"
    return f"{value:,.{max(0, -math.floor(math.log10(step)))}f}"
