"""The columns that the model relies on, and Table2Graph's graph of them."""

import numpy as np
import polars as pl

from tabgraph.data.names import counted
from tabgraph.data.rows import Rows
from tabgraph.data.task import Regression
from tabgraph.explain.importance import column_importance
from tabgraph.model.model import Model
from tabgraph.report.figures import Bar, Bars, HeatMap, Network, Panel
from tabgraph.report.wording import number

SHUFFLED_COLUMNS = 64
PREDICTIONS = 16_000
PREDICTED_CELLS = 10_000_000
SHOWN_BARS = 15
SHOWN_CELLS = 20
SHOWN_PAIRS = 12


def column_panels(model: Model, rows: Rows) -> list[Panel]:
    if not len(model.encoder.used_columns):
        return [Panel("Importance", None, "No column varies over the training rows.")]
    panels = [_importance(model, rows)] if len(rows) > 1 else []
    if not model.column_links:
        return [*panels, Panel("Column graph", None, "This run did not train Table2Graph.")]
    return [*panels, _heat_map(model, model.column_links.adjacency), _pairs(model)]


def _importance(model: Model, rows: Rows) -> Panel:
    used = len(model.encoder.used_columns)
    predictions = min(PREDICTIONS, PREDICTED_CELLS // used)
    size = int(np.clip(predictions // min(used, SHUFFLED_COLUMNS), 20, 1_000))
    measured = column_importance(model, rows, size, SHUFFLED_COLUMNS).drop_nulls()
    in_use = pl.Series(model.encoder.column_names).gather(model.encoder.used_columns)
    measured = measured.filter(pl.col("column").is_in(in_use.implode()))
    loss, scale = model.task.loss_name, 1.0
    if isinstance(model.task, Regression):
        loss, scale = (
            f"{loss} of the standardised target",
            model.task.deviation**-model.task.loss_power,
        )
    bars = [
        Bar(name, scale * increase, number(scale * increase, 2), 2 * scale * error)
        for name, _, increase, error in measured.head(SHOWN_BARS).iter_rows()
    ]
    caption = (
        f"How much the {loss} rises when a column is shuffled among {min(size, len(rows)):,} "
        "held-out rows, with two standard errors."
    )
    if all(bar.value <= bar.error for bar in bars):
        caption += " No single column stands clear of chance."
    if measured.height < used:
        caption += (
            f" Of {used:,} columns, the {measured.height} that correlate most with the target "
            "were tried."
        )
    elif len(bars) < used:
        caption += f" These are the top {len(bars)} of {used:,}."
    return Panel("Importance", Bars(bars), caption)


def _heat_map(model: Model, adjacency: np.ndarray) -> Panel:
    links, used = adjacency - np.diag(adjacency.diagonal()), model.encoder.used_columns
    heaviest = np.argsort(-(links + links.T).max(1)[used], kind="stable")[:SHOWN_CELLS]
    shown = used[np.sort(heaviest)]
    links, names = links[np.ix_(shown, shown)], model.encoder.column_names
    figure = HeatMap(
        [names[column] for column in shown],
        # The floor keeps a graph with no real link pale.
        np.sqrt(links / max(links.max(), 0.1)),
        [[f"{weight:.3f}" for weight in row] for row in links],
        written=False,
    )
    caption = (
        "The weight that the column on the left gives to the one above: darker is heavier, up to "
        f"{links.max():.2g}. The diagonal is left blank."
    )
    if links.max() < 0.02:
        caption += " All of them are faint."
    if len(shown) < len(used):
        caption += f" These are the {len(shown)} of {len(used):,} columns with the heaviest links."
    return Panel("Column graph", figure, caption)


def _pairs(model: Model) -> Panel:
    assert model.column_links
    pairs = model.column_links.pairs(model.encoder.column_names)
    if pairs.is_empty():
        return Panel("Interacting pairs", None, "No pair's interaction held on validation rows.")
    shown = pairs.head(SHOWN_PAIRS).select("first", "second", "strength").rows()
    names = list(dict.fromkeys(name for *pair, _ in shown for name in pair))
    links = [(names.index(a), names.index(b), strength / shown[0][2]) for a, b, strength in shown]
    caption = (
        f"{counted(pairs.height, 'pair')} whose joint effect held on validation rows"
        f"{f'; the top {len(shown)} are drawn' if len(shown) < pairs.height else ''}. Thicker is "
        f"stronger, and the strongest is {shown[0][0]!r} with {shown[0][1]!r}."
    )
    return Panel("Interacting pairs", Network(names, links), caption)
