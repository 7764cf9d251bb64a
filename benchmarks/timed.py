"""Six tables in time order, their cuts, and boosted trees that are refitted up to each cut."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Figures
from benchmarks.tables import Split

MOST_ROWS = 40_000
CUTS = (0.85, 0.9, 0.95)
EARLIER_CUTS = (0.7, 0.75, 0.8)  # for choosing settings
STEP = 0.05


@dataclass(frozen=True)
class Timed:
    file: str
    target: str
    time: str
    regression: bool
    entity: str | None = None  # what the table is sampled by, so that its histories stay whole
    left_out: tuple[str, ...] = ()

    def load(self, data: Path) -> pl.DataFrame:
        table = pl.read_parquet(data / f"{self.file}.parquet").drop(self.left_out)
        table = table if self.time in table.columns else table.with_row_index(self.time)
        if len(table) > MOST_ROWS:
            column = table[self.entity].rank("dense") if self.entity else np.arange(len(table))
            units = np.asarray(column)
            order = np.random.default_rng(0).permutation(units.max() + 1)
            kept = order[np.cumsum(np.bincount(units)[order]) <= MOST_ROWS]
            table = table.filter(np.isin(units, kept))
        return table.sort(self.time, maintain_order=True)

    def boundary(self, table: pl.DataFrame, share: float) -> int:
        """The position between two timestamps that is nearest to a share of the rows."""
        starts = np.append(table[self.time].is_first_distinct().arg_true(), len(table))
        return int(starts[abs(starts - share * len(table)).argmin()])

    def night(self, table: pl.DataFrame, cut: float) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The rows up to a cut, and those from there to the next."""
        start = stop = len(table)
        for step in range(1, round((1 - cut) / STEP) + 1):
            # Each night has a timestamp at least, however few there are.
            latest = int(table[self.time].search_sorted(table[self.time][start - 1], "left"))
            start, stop = min(self.boundary(table, 1 - step * STEP), latest), start
        return table[:start], table[start:stop]

    def loss(self, predicted: np.ndarray, rows: pl.DataFrame) -> float:
        """The RMSE of values, or the log loss of the probabilities of class 1."""
        truth = rows[self.target].to_numpy()
        if self.regression:
            return float(np.sqrt(np.mean((predicted - truth) ** 2)))
        return float(-np.log(np.where(truth == 1, predicted, 1 - predicted).clip(1e-15)).mean())


TIMED = {
    "hotel": Timed("hotel_cancellations", "is_canceled", "arrival_date", False),
    "demand": Timed("grocery_weekly_demand", "units", "week_start", True, "product_id"),
    "spend": Timed("retail_customer_spend", "next_spend", "snapshot", True, "customer_id"),
    "coupons": Timed(
        "grocery_coupon_lines", "coupon_used", "transaction_timestamp", False, "household_id"
    ),
    "electricity": Timed("electricity", "class", "row", False),
    "bike": Timed("bike_sharing", "cnt", "dteday", True, None, ("instant", "casual", "registered")),
}


def with_calendar(table: pl.DataFrame, time: str) -> pl.DataFrame:
    """Add the parts of a date, which trees cannot work out."""
    if not table[time].dtype.is_temporal():
        return table
    when = pl.col(time).dt
    parts = {"weekday": when.weekday(), "day": when.day(), "season": when.ordinal_day()}
    if table[time].dtype == pl.Datetime:
        parts["hour"] = when.hour()
    return table.with_columns(**{f"time_{name}": part for name, part in parts.items()})


def refitted_trees(library: str, kind: Timed, past: pl.DataFrame, future: pl.DataFrame) -> Figures:
    """Stop on the newest 16% of the past, then fit again on all of it with as many rounds."""
    from benchmarks.trees import candidates, refitted, with_categories

    table = with_calendar(pl.concat([past, future]), kind.time)
    features, target = table.drop(kind.target), table[kind.target].to_numpy()
    frame, end = with_categories(features), kind.boundary(past, 0.84)
    rows = np.split(np.arange(len(table)), [end, len(past)])
    split = Split(features, target, kind.regression, *rows)

    def predict(model: object, rows: slice) -> np.ndarray:
        part = frame.iloc[rows]
        return model.predict(part) if kind.regression else model.predict_proba(part)[:, 1]

    newest = slice(end, len(past))
    models = [
        model.fit(frame.iloc[:end], target[:end], eval_set=[(frame.iloc[newest], target[newest])])
        for model, _ in candidates(library, split, list(frame.select_dtypes("category")))
    ]
    best = min(models, key=lambda model: kind.loss(predict(model, newest), past[end:]))
    again = refitted(best).fit(frame.iloc[: len(past)], target[: len(past)])
    return {"loss": kind.loss(predict(again, slice(len(past), None)), future)}
