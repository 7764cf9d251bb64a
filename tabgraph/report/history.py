"""The section on a model's history, night by night."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from tabgraph.report.figures import Panel, Section, Table
from tabgraph.report.plots import Plot, Series
from tabgraph.report.wording import number, percent


@dataclass(frozen=True, kw_only=True)
class PastNight:
    """A training, and how its version has done on the rows that it scored. None is unknown."""

    began: datetime
    outcome: str
    version: str
    rows: float | None
    held_out_loss: float | None
    real_loss: float | None
    labelled_rows: float | None
    coverage: float | None


def history_section(nights: Sequence[PastNight]) -> Section:
    """The nights, given oldest first, as a plot and as a table."""
    losses = {
        "Held out": [night.held_out_loss for night in nights],
        "In production": [night.real_loss for night in nights],
    }
    series = []
    for colour, (name, values) in enumerate(losses.items()):
        if known := {place: loss for place, loss in enumerate(values, 1) if loss is not None}:
            series.append(Series(name, [*known], [*known.values()], "marked", colour))
    columns = {
        "Night": [str(place) for place in range(1, len(nights) + 1)],
        "Began (UTC)": [f"{night.began:%Y-%m-%d %H:%M}" for night in nights],
        "Outcome": [night.outcome for night in nights],
        "Version": [night.version for night in nights],
        "Rows": [f"{night.rows:,.0f}" if night.rows else "" for night in nights],
        **{name: ["" if v is None else number(v, 4) for v in own] for name, own in losses.items()},
        "Labelled scores": [f"{n.labelled_rows:,.0f}" if n.labelled_rows else "" for n in nights],
        "Coverage": ["" if n.coverage is None else percent(n.coverage) for n in nights],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    table = Table([*columns], [*zip(*columns.values(), strict=True)][::-1], text_columns=3)
    panels = [Panel("Night by night", table, wide=True)]
    if series and len(nights) > 1:
        caption = (
            "Each night's version on its held-out rows, and on the rows that it went on to score, "
            "once their labels had arrived."
        )
        panels.insert(0, Panel("Loss over the nights", Plot("Night", "Loss", series), caption))
    return Section("History", panels)
