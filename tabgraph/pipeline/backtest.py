"""Replaying past nights: train up to each cut, and score the rows that followed."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.config.data import in_time_units
from tabgraph.data.objectives import fit_task, with_implied_task
from tabgraph.data.rows import subset
from tabgraph.data.target import infer_target
from tabgraph.errors import InputError
from tabgraph.io.selecting import rows_at, rows_where
from tabgraph.model.held_out import HeldOut
from tabgraph.pipeline import plan
from tabgraph.pipeline.assemble import TESTED_ROWS
from tabgraph.pipeline.snapshot import Snapshot
from tabgraph.pipeline.steps import InProcess, Table

NIGHT_SHARE = 0.05  # of the labelled rows
REPLAYED_SHARE = 0.5  # at most, for all nights together


@dataclass(frozen=True)
class Night:
    """`held_out` has the outputs of "model", "trees" and "constant"."""

    trained_rows: int
    span: str  # of the scored rows' times
    held_out: HeldOut


def replay(table: Snapshot, settings: Settings, nights: int) -> Iterator[Night]:
    """Yield each night as it ends, oldest first."""
    data = settings.data
    if not data.time:
        raise InputError("A backtest needs a time column: give --time, or 'data.time'.")
    columns = table.rows.select(pl.selectors.by_name(data.time, str(data.target))).collect()
    times, labels = table.schema.times(columns), columns[str(data.target)]
    # The whole table decides the task and the objective, so that every night has the same.
    data = with_implied_task(data, settings.objective)
    target = infer_target(labels, data)
    labelled = ~np.isnan(values := target.encode(labels))
    task = fit_task(settings.objective, target, values[labelled], data)
    data = data.model_copy(update={"task": target.task})
    settings = settings.model_copy(update={"data": data, "objective": task.objective})
    delay = in_time_units(
        data.label_delay, "data.label_delay", columns[str(data.time)].dtype.is_temporal()
    )
    starts = night_starts(times[labelled], nights)
    for start, stop in zip(starts, [*starts[1:], np.inf], strict=True):
        known = times < start - delay
        if not (known & labelled).any():
            raise InputError("With this 'data.label_delay', no label is known on the first night.")
        past = Table(rows=rows_where(table.rows, pl.Series(known)), schema=table.schema)
        scored = np.flatnonzero(labelled & (times >= start) & (times < stop))
        following = rows_at(table.rows, subset(scored, TESTED_ROWS))
        yield _night(past, following, settings)


def night_starts(times: np.ndarray, nights: int) -> np.ndarray:
    """The first time of each night's scored rows. A cut never parts the rows of one time."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < nights + 2:
        raise InputError(f"{nights} nights need {nights + 2} different times, not {len(distinct)}.")
    share = min(NIGHT_SHARE, REPLAYED_SHARE / nights)
    before, back = np.cumsum(counts) - counts, np.arange(1, nights + 1)
    places = np.searchsorted(before, len(times) * (1 - share * back))
    # Each night gets a time of its own, and two are left to train and to validate on.
    places = np.minimum.accumulate(np.minimum(places + back, len(distinct))) - back
    return distinct[np.maximum(places, nights + 2 - back)][::-1]


def _night(past: Table, following: pl.DataFrame, settings: Settings) -> Night:
    outputs = {}
    for name, model in (("trees", "trees"), ("model", settings.model)):
        with tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch:
            trained = plan.train(
                past, settings.model_copy(update={"model": model}), InProcess(scratch)
            )
            rows = trained.model.encoder.encode(following)
            rows = rows[rows.labelled]
            outputs[name] = trained.model.outputs(rows)
    task, learned = trained.model.task, trained.data.learned
    outputs = {"model": outputs["model"], "trees": outputs["trees"]}
    outputs["constant"] = task.constant_outputs(learned, rows)
    held_out = replace(trained.held_out, split="test", rows=rows, outputs=outputs, bounds=None)
    span = trained.model.encoder.time_span(trained.model.schema.times(following))
    return Night(len(learned.labelled), span, held_out)
