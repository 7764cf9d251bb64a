"""Counts, amounts and medians: the loss of each objective, beside trees with the same one."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn import metrics

import tabgraph
from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.tables import Split
from benchmarks.timed import TIMED, Timed, with_calendar
from benchmarks.trees import candidates, refitted, with_categories

PEERS = ("lightgbm", "catboost")
MOST_ROWS = 100_000
POWERS = {"poisson": 1, "tweedie": 1.5}
THEIR_OBJECTIVES = {
    "lightgbm": {name: {"objective": name} for name in POWERS} | {"absolute": {"objective": "l1"}},
    "catboost": {
        "poisson": {"loss_function": "Poisson"},
        "tweedie": {"loss_function": "Tweedie:variance_power=1.5"},
        "absolute": {"loss_function": "MAE"},
    },
}


@dataclass(frozen=True)
class Case:
    objective: str
    target: str = "target"
    exposure: str | None = None
    left_out: tuple[str, ...] = ()
    timed: Timed | None = None

    def loss(self, rows: pl.DataFrame, predicted: np.ndarray) -> float:
        if self.objective == "absolute":
            return metrics.mean_absolute_error(rows[self.target], predicted)
        power = POWERS[self.objective]
        return metrics.mean_tweedie_deviance(rows[self.target], predicted, power=power)

    def split(self, table: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Training and test rows: 80/20 at random, or the newest tenth where there is a time."""
        if self.timed:
            rows = self.timed.load(benchmark.data)
            cut = len(self.timed.night(rows, 0.9)[0])
            return rows[:cut], rows[cut:]
        rows = pl.read_parquet(benchmark.data / f"{table}.parquet").drop(self.left_out)
        rows = rows.filter(pl.col(self.exposure) > 0) if self.exposure else rows
        rows = rows.sample(min(len(rows), MOST_ROWS), shuffle=True, seed=0)
        return rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 :]


MEDIAN = Case("absolute", left_out=("is_test",))
CASES = {
    "fremtpl2": Case("poisson", "ClaimNb", "Exposure", ("IDpol", "ClaimAmount")),
    "bemtpl97": Case("tweedie", "amount", "expo", ("id", "nclaims")),
    "mine_injuries": Case("poisson", "NUM_INJURIES", "EMP_HRS_TOTAL"),
    "grocery_weekly_demand": Case("poisson", "units", timed=TIMED["demand"]),
    "retail_customer_spend": Case("tweedie", "next_spend", timed=TIMED["spend"]),
    "tabarena/concrete_compressive_strength": MEDIAN,
    "tabarena/airfoil_self_noise": MEDIAN,
    "tabarena/wine_quality": MEDIAN,
    "tabarena/houses": MEDIAN,
}


def by_trees(library: str, case: Case, train: pl.DataFrame, test: pl.DataFrame) -> np.ndarray:
    """Stop on the last fifth, and fit again on all. Weighted rates amount to an offset."""
    table = pl.concat([train, test])
    table = with_calendar(table, case.timed.time) if case.timed else table
    exposure = np.array(table[case.exposure], float) if case.exposure else np.ones(len(table))
    features = table.drop(case.target, *filter(None, [case.exposure]))
    end = case.timed.boundary(train, 0.8) if case.timed else len(train) * 4 // 5
    # CatBoost starts its log link from 0, so the rates are scaled to a mean of 1.
    exposure = exposure * train[case.target].sum() / exposure[: len(train)].sum()
    rates, frame = table[case.target].to_numpy() / exposure, with_categories(features)
    weights = (exposure / exposure.mean()) ** (2 - POWERS.get(case.objective, 2))
    split = Split(features, rates, True, *np.split(np.arange(len(table)), [end, len(train)]))

    def fit(model: object, stop: int) -> object:
        options, valid = {"sample_weight": weights[:stop]}, slice(stop, len(train))
        if stop < len(train):
            options |= _stopped_on(library, frame.iloc[valid], rates[valid], weights[valid])
        return model.fit(frame.iloc[:stop], rates[:stop], **options)

    def predict(model: object, rows: np.ndarray) -> np.ndarray:
        return model.predict(frame.iloc[rows]) * exposure[rows]

    models = [
        fit(model.set_params(**THEIR_OBJECTIVES[library][case.objective]), end)
        for model, _ in candidates(library, split, list(frame.select_dtypes("category")))
    ]
    best = min(models, key=lambda model: case.loss(train[end:], predict(model, split.valid)))
    return predict(fit(refitted(best), len(train)), split.test)


def _stopped_on(library: str, frame: object, rates: np.ndarray, weights: np.ndarray) -> Figures:
    if library == "lightgbm":
        return {"eval_X": frame, "eval_y": rates, "eval_sample_weight": [weights]}
    from catboost import Pool

    categories = list(frame.select_dtypes("category"))
    return {"eval_set": Pool(frame, rates, cat_features=categories, weight=weights)}


def by_tabgraph(case: Case, train: pl.DataFrame, test: pl.DataFrame) -> np.ndarray:
    time = case.timed and case.timed.time
    model = tabgraph.TabGraphRegressor(objective=case.objective, exposure=case.exposure, time=time)
    return model.fit(train.drop(case.target), train[case.target]).predict(test.drop(case.target))


def run(table: str, method: str) -> Figures:
    case = CASES[table]
    train, test = case.split(table)
    predicted, seconds = timed(
        lambda: (
            by_trees(method, case, train, test)
            if method in PEERS
            else by_tabgraph(case, train, test)
        )
    )
    return {"loss": case.loss(test, predicted), "seconds": seconds}


if __name__ == "__main__":
    benchmark = Benchmark("objectives", __doc__)
    for method in (*PEERS, "tabgraph"):
        for table in CASES:
            benchmark.measure(run, table=table, method=method)
    show(benchmark.means(["table", "method"]).pivot("method", index="table", values="loss"))
