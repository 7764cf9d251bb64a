"""The page of a backtest."""

from collections.abc import Sequence

import numpy as np

from tabgraph.model.comparison import Comparison
from tabgraph.pipeline.backtest import Night
from tabgraph.report.figures import Page, Panel, Section, Table
from tabgraph.report.plots import Plot, Series
from tabgraph.report.scoreboard import Scoreboard
from tabgraph.report.wording import counted, number, title_of

CONTENDERS = ("model", "trees", "constant")


def backtest_page(nights: Sequence[Night]) -> Page:
    """Each night's loss, as a plot and as a table. Every night must have scored rows."""
    parts, task = [night.held_out for night in nights], nights[0].held_out.task
    weight = np.concatenate([part.rows.weight for part in parts])
    units = np.concatenate([part.rows.units for part in parts])
    losses = {name: np.concatenate([part.losses(name) for part in parts]) for name in CONTENDERS}
    measure = task.loss_name

    def score(contender: str, which: np.ndarray) -> dict[str, float]:
        return {measure.capitalize(): np.average(losses[contender][which], weights=weight[which])}

    compared = {
        name: Comparison.of(losses["model"], losses[name], weight, units)
        for name in ("constant", "trees")
    }
    rows = f"the {counted(len(units), 'row')} that followed {counted(len(nights), 'cut')}"
    quality = Scoreboard.measure(score, CONTENDERS, units).quality(measure, rows, **compared)

    means = {name: [part.mean_loss(name) for part in parts] for name in CONTENDERS}
    numbers = range(1, len(nights) + 1)
    series = [
        Series(title_of(name), numbers, values, "marked", colour)
        for colour, (name, values) in enumerate(means.items())
    ]
    lines = [
        [str(place), night.span, f"{night.trained_rows:,}", f"{len(night.held_out.rows):,}"]
        + [number(means[name][place - 1], 4) for name in CONTENDERS]
        for place, night in zip(numbers, nights, strict=True)
    ]
    header = ["Night", "Scored", "Learned from", "Rows", *map(title_of, CONTENDERS)]
    caption = f"The {measure} on the rows after each cut, of models trained on those before it."
    panels = [
        Panel("Over time", Plot("Night", measure.capitalize(), series), caption),
        Panel("Night by night", Table(header, lines, text_columns=2), wide=True),
    ]
    return Page(f"A backtest of {task.target.name!r}.", quality, [Section("Nights", panels)])
