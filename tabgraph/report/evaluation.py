"""A saved model's metrics on a labelled table, and their page."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabgraph.data.names import counted, require
from tabgraph.data.rows import Rows
from tabgraph.errors import InputError
from tabgraph.io.selecting import chunks
from tabgraph.model.held_out import HeldOut
from tabgraph.model.intervals import SHOWN_LEVELS
from tabgraph.model.judging import chosen_metric
from tabgraph.model.learned import learned_from
from tabgraph.model.model import Model
from tabgraph.report.columns import column_panels
from tabgraph.report.figures import Page, Panel, Quality, Section
from tabgraph.report.mistakes import mistake_panels
from tabgraph.report.scoreboard import Scoreboard


@dataclass(frozen=True)
class Evaluation:
    """`metrics` are on all the scored `rows`, and `unseen` on those that were not `learned`."""

    metrics: dict[str, float]
    unseen: dict[str, float]
    rows: int
    learned: int
    left_out: int  # for want of a label that the model knows
    subject: str
    quality: Quality
    sections: list[Section]

    @property
    def summary(self) -> str:
        """What the metrics are from."""
        text = f"Of the {counted(self.rows, 'row')} scored, it had learned from {self.learned:,}"
        text += ", which flatters its scores." if self.learned else "."
        return text + f" {self.left_out:,} more had no label that it knows." * bool(self.left_out)

    @property
    def page(self) -> Page:
        flattered = self.learned and self.quality.tone == "good"
        quality = replace(
            self.quality,
            tone="fair" if flattered else self.quality.tone,
            evidence=f"{self.quality.evidence} {self.summary}",
        )
        return Page(self.subject, quality, self.sections)

    def flat(self) -> dict[str, float]:
        counts = {"rows": self.rows, "learned_rows": self.learned, "left_out_rows": self.left_out}
        return self.metrics | counts | {f"unseen_{name}": v for name, v in self.unseen.items()}


def evaluate_tabular(model: Model, table: pl.LazyFrame) -> Evaluation:
    """Predict the labelled rows as new rows, beside a constant that is fitted to them."""
    task, name = model.task, model.task.target.name
    require(table.collect_schema().names(), [name], "the model's target")
    parts = [model.encoder.encode(chunk) for _, chunk in chunks(table)]
    labelled = [part[part.labelled] for part in parts if len(part.labelled)]
    if not labelled:
        raise InputError(f"No row has a value of {name!r} that the model knows.")
    rows = Rows(**{f: np.concatenate([vars(p)[f] for p in labelled]) for f in vars(labelled[0])})
    ours, bounds = (
        model.quantiles(rows, SHOWN_LEVELS) if model.intervals else (model.outputs(rows), None)
    )
    outputs = {"blend": ours, "constant": task.constant_outputs(rows, rows)}
    scored = HeldOut(
        "test", task, rows, outputs, model.threshold, chosen_metric(model.settings), bounds
    )
    learned = learned_from(model, rows)

    board = Scoreboard.measure(scored.metrics, [*outputs], rows.units)
    compared = scored.against("constant") if scored.metric else scored.against_constant()
    caption = "± is a 95% interval for the choice of rows, and the best is bold."

    def measured(which: slice | np.ndarray) -> dict[str, float]:
        held = {name: v for name, v in scored.coverage(which).items() if name.endswith("_90")}
        return scored.metrics("blend", which) | held

    return Evaluation(
        metrics=measured(np.s_[:]),
        unseen=measured(~learned) if 0 < learned.sum() < len(rows) else {},
        rows=len(rows),
        learned=int(learned.sum()),
        left_out=sum(map(len, parts)) - len(rows),
        subject=f"Predicts {name!r}. This is an evaluation on a labelled table.",
        quality=board.quality(scored.measure, counted(len(rows), "row"), constant=compared),
        sections=[
            Section("Scores", [Panel("Scores", board.table(), caption, wide=True)]),
            Section("Mistakes", mistake_panels(model, scored)),
            Section("Columns", column_panels(model, rows)),
        ],
    )
