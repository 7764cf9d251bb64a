"""90% intervals on six tables, beside conformalised quantile regression with LightGBM."""

import lightgbm
import numpy as np
import polars as pl

import tabgraph
from benchmarks.harness import Benchmark, Figures, show
from benchmarks.timed import TIMED
from benchmarks.trees import PATIENCE, ROUNDS, with_categories

TABLES = (
    "concrete_compressive_strength",
    "airfoil_self_noise",
    "bike_sharing",
    "miami_housing",
    "houses",
    "diamonds",
)
MISSED = 0.1


def load(table: str) -> tuple[pl.DataFrame, np.ndarray, int, str | None]:
    """Features, target, the number of leading rows that train, and any time column."""
    if table == "bike_sharing":
        kind = TIMED["bike"]
        frame = kind.load(benchmark.data)
        target = frame[kind.target].to_numpy()
        return frame.drop(kind.target), target, kind.boundary(frame, 0.8), kind.time
    frame = pl.read_parquet(benchmark.data / "tabarena" / f"{table}.parquet")
    frame = frame.sample(fraction=1, shuffle=True, seed=0).sort("is_test", maintain_order=True)
    known = int((~frame["is_test"]).sum())
    return frame.drop("target", "is_test"), frame["target"].to_numpy(), known, None


def conformalised_lightgbm(features: pl.DataFrame, target: np.ndarray, known: int) -> np.ndarray:
    """The last fifth of the known rows calibrates, and the fifth before it chooses the models."""
    frame, fitted = with_categories(features), int(0.8 * known)
    first, bounds = int(0.6 * known), []
    for level in (MISSED / 2, 1 - MISSED / 2):
        shared = {"objective": "quantile", "alpha": level, "learning_rate": 0.05, "verbose": -1}
        shared |= {"subsample": 0.8, "subsample_freq": 1, "colsample_bytree": 0.8}
        models = [
            lightgbm.LGBMRegressor(
                n_estimators=ROUNDS, early_stopping_rounds=PATIENCE, num_leaves=leaves, **shared
            ).fit(
                frame[:first],
                target[:first],
                eval_set=[(frame[first:fitted], target[first:fitted])],
            )
            for leaves in (7, 15, 63)
        ]
        best = min(models, key=lambda model: model.best_score_["valid_0"]["quantile"])
        best.set_params(n_estimators=best.best_iteration_, early_stopping_rounds=None)
        bounds.append(best.fit(frame[:fitted], target[:fitted]).predict(frame[fitted:]))
    (lower, upper), count = np.sort(bounds, axis=0), known - fitted
    misses = np.sort(np.maximum(lower - target[fitted:], target[fitted:] - upper)[:count])
    margin = misses[int(np.ceil((1 - MISSED) * (count + 1))) - 1]
    return np.column_stack([lower - margin, upper + margin])[count:]


def run(table: str, method: str) -> Figures:
    features, target, known, time = load(table)
    if method == "lightgbm":
        bounds = conformalised_lightgbm(features, target, known)
    else:
        model = tabgraph.TabGraphRegressor(time=time).fit(features[:known], target[:known])
        bounds = model.predict_interval(features[known:], 1 - MISSED)
    (lower, upper), truth = bounds.T, target[known:]
    outside = (lower - truth).clip(0) + (truth - upper).clip(0)
    return {
        "test_rows": len(truth),
        "coverage": np.mean(outside == 0),
        "coverage_error": np.sqrt(MISSED * (1 - MISSED) / len(truth)),
        "width": np.mean(upper - lower),
        "interval_score": np.mean(upper - lower + 2 / MISSED * outside),
    }


if __name__ == "__main__":
    benchmark = Benchmark("intervals", __doc__)
    for table in TABLES:
        for method in ("lightgbm", "tabgraph"):
            benchmark.measure(run, table=table, method=method)
    score = pl.col("interval_score")
    theirs = score.filter(pl.col("method") == "lightgbm").first().over("table")
    show(benchmark.means(["table", "method"]).with_columns(against_lightgbm=score / theirs))
