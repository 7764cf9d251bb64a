"""The page of a backtest."""

from collections.abc import Sequence

import numpy as np

from tabgraph.data.metrics import Predicted
from tabgraph.data.names import counted
from tabgraph.model.comparison import Comparison
from tabgraph.model.held_out import HeldOut
from tabgraph.pipeline.backtest import Night
from tabgraph.report.figures import Page, Panel, Quality, Section, Table
from tabgraph.report.plots import Plot, Series
from tabgraph.report.scoreboard import Scoreboard
from tabgraph.report.wording import capitalised, number, title_of

CONTENDERS = ("model", "trees", "constant")


def backtest_page(nights: Sequence[Night]) -> Page:
    """Each night's score, as a plot and as a table. Every night must have scored rows."""
    parts, task = [night.held_out for night in nights], nights[0].held_out.task
    measure = parts[0].measure
    quality = _quality(parts)

    means = {name: [part.score(name) for part in parts] for name in CONTENDERS}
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
        Panel("Over time", Plot("Night", capitalised(measure), series), caption),
        Panel("Night by night", Table(header, lines, text_columns=2), wide=True),
    ]
    return Page(f"A backtest of {task.target.name!r}.", quality, [Section("Nights", panels)])


def _quality(parts: list[HeldOut]) -> Quality:
    """Judge all the nights' rows together."""
    weight = np.concatenate([part.rows.weight for part in parts])
    units = np.concatenate([part.rows.units for part in parts])
    metric, measure, rivals = parts[0].metric, parts[0].measure, ("constant", "trees")
    # A class that arrives between two nights leaves only their losses to be pooled.
    if metric and len({part.task.target.labels for part in parts}) == 1:
        pooled = {n: Predicted.joined([part.predicted(n) for part in parts]) for n in CONTENDERS}
        board = Scoreboard.measure(
            lambda name, which: {metric.name: metric(pooled[name][which])}, CONTENDERS, units
        )
        compared = {n: Comparison.by(metric, pooled["model"], pooled[n], units) for n in rivals}
    else:
        losses = {n: np.concatenate([part.losses(n) for part in parts]) for n in CONTENDERS}
        title = capitalised(measure := parts[0].task.loss_name)
        board = Scoreboard.measure(
            lambda name, which: {title: np.average(losses[name][which], weights=weight[which])},
            CONTENDERS,
            units,
        )
        compared = {n: Comparison.of(losses["model"], losses[n], weight, units) for n in rivals}
    rows = f"the {counted(len(units), 'row')} that followed {counted(len(parts), 'cut')}"
    return board.quality(measure, rows, **compared)
