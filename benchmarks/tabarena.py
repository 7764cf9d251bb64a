"""Fourteen TabArena tables on its own first split, beside the errors that it publishes."""

import numpy as np
import polars as pl
from sklearn import metrics

import tabgraph
from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.ours import warm_up

OURS = {"default": {}, "fast": {"preset": "fast"}, "best": {"preset": "best"}}
WITHOUT_TREES = "no trees"
REFERENCE = "CAT (default)"


def error(truth: np.ndarray, predicted: np.ndarray, regression: bool) -> float:
    if regression:
        return metrics.root_mean_squared_error(truth, predicted)
    return 1 - metrics.roc_auc_score(truth, predicted)


def run(table: str, method: str) -> Figures:
    warm_up()
    frame = pl.read_parquet(benchmark.data / "tabarena" / f"{table}.parquet")
    train, test = (frame.filter(is_test=side).drop("is_test") for side in (False, True))
    regression = frame["target"].dtype.is_numeric()
    make = tabgraph.TabGraphRegressor if regression else tabgraph.TabGraphClassifier
    if method == WITHOUT_TREES:
        members = {(r["table"], r["method"]): r["members"] for r in benchmark.records()}
        model = make([name for name in members[table, "default"].split() if name != "trees"])
    else:
        model = make(**OURS[method])
    _, seconds = timed(lambda: model.fit(train.drop("target"), train["target"]))
    features, truth = test.drop("target"), test["target"].to_numpy()
    predicted = model.predict(features) if regression else model.predict_proba(features)[:, 1]
    draws = np.random.default_rng(0).integers(len(truth), size=(100, len(truth)))
    summary = model.summaries_["assemble"].figures
    return {
        "rows": len(train),
        "error": error(truth, predicted, regression),
        "standard_error": np.std([error(truth[d], predicted[d], regression) for d in draws]),
        "fit_seconds": seconds,
        "one_row_ms": 1000
        * np.median([timed(lambda: model.predict(features[:1]))[1] for _ in range(21)]),
        "members": " ".join(model.model_.members),
        "trees_weight": sum(share for name, share in summary.items() if "weight_trees" in name),
    }


if __name__ == "__main__":
    benchmark = Benchmark("tabarena", __doc__)
    published = pl.read_csv(benchmark.data / "tabarena" / "published.csv")
    reference = published.filter(method=REFERENCE).select(table="dataset", theirs="metric_error")
    for table in reference["table"]:
        for method in (*OURS, WITHOUT_TREES):
            benchmark.measure(run, table=table, method=method)

    results = benchmark.means(["table", "method"]).join(reference, "table")
    results = results.with_columns(pl.col("error", "standard_error") / pl.col("theirs"))
    show(results.drop("theirs").sort("method", "rows"))
    show(results.group_by("method").agg(pl.col("error").log().mean().exp(), pl.len()))
