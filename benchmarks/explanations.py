"""Are explanations faithful, and do suspect labels find flipped ones as well as cleanlab?"""

import lightgbm
import numpy as np
import polars as pl
from cleanlab.rank import get_label_quality_scores
from sklearn.model_selection import StratifiedKFold, train_test_split

import tabgraph
from benchmarks.harness import Benchmark, Figures, show
from benchmarks.tables import Split, load_split
from tabgraph.explain.prediction import attention, without_edges
from tabgraph.members.base import Batch
from tabgraph.model.model import Model

FLIPPED = 0.1
EXPLAINED_ROWS = 300
REMOVED_NEIGHBOURS, REMOVED_COLUMNS = 3, 2


def faithfulness(split: Split, seed: int) -> Figures:
    """How far test predictions move without their top neighbours or columns, or random ones."""
    make = tabgraph.TabGraphRegressor if split.regression else tabgraph.TabGraphClassifier
    estimator = make(random_state=seed).fit(
        *split.rows(split.train), eval_set=split.rows(split.valid)
    )
    model: Model = estimator.model_
    rows, random = split.features[split.test[:EXPLAINED_ROWS]], np.random.default_rng(seed)
    batch = Batch.of_new(model.encoder.encode_features(rows), model.graph)
    before, weights = model.batch_predictions(batch), attention(model, batch)

    def shift(after: np.ndarray) -> float:
        return float(abs(after - before).sum(1).mean() / (1 if split.regression else 2))

    def without_neighbours(priority: np.ndarray) -> float:
        return shift(
            model.batch_predictions(without_edges(batch, _top(priority, REMOVED_NEIGHBOURS)))
        )

    # Other rows than those that the explanation used, and swapped in the table itself.
    donors = split.features[random.choice(split.valid, len(rows))]

    def without_columns(priority: np.ndarray) -> float:
        removed = _top(priority, REMOVED_COLUMNS).T
        columns = zip(donors, rows, map(pl.Series, removed), strict=True)
        changed = pl.DataFrame([theirs.zip_with(mask, own) for theirs, own, mask in columns])
        return shift(model.predictions(model.encoder.encode_features(changed)))

    effects = np.zeros(rows.shape)
    for row, column, _, effect in estimator.explain(rows, neighbours=0).columns.iter_rows():
        effects[row, rows.columns.index(column)] = abs(effect)
    return {
        "top_neighbours": without_neighbours(weights),
        "random_neighbours": without_neighbours(random.random(weights.shape)),
        "top_columns": without_columns(effects),
        "random_columns": without_columns(random.random(effects.shape)),
    }


def suspect_labels(split: Split, seed: int) -> Figures:
    """The share of flipped labels among as many top suspects as there are flipped labels."""
    random, labels, classes = (
        np.random.default_rng(seed),
        split.target.copy(),
        split.target.max() + 1,
    )
    flipped = random.choice(len(labels), round(FLIPPED * len(labels)), replace=False)
    labels[flipped] = (labels[flipped] + random.integers(1, classes, len(flipped))) % classes

    def precision(ranking: np.ndarray) -> float:
        return float(np.isin(ranking[: len(flipped)], flipped).mean())

    model = tabgraph.TabGraphClassifier(random_state=seed).fit(split.features, labels)
    probabilities = _cross_validated(split.features.to_numpy(), labels, seed)
    return {
        "tabgraph": precision(model.suspect_labels()["row"].to_numpy()),
        # The peer gets the better of its two rankings.
        "cleanlab": max(
            precision(get_label_quality_scores(labels, probabilities, method=method).argsort())
            for method in ("self_confidence", "normalized_margin")
        ),
    }


def _cross_validated(features: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """LightGBM's probabilities from five folds, each stopped early on a tenth of its rows."""
    probabilities = np.zeros((len(labels), labels.max() + 1))
    for rest, held in StratifiedKFold(5, shuffle=True, random_state=seed).split(features, labels):
        train, valid = train_test_split(rest, test_size=0.1, random_state=seed)
        trees = lightgbm.LGBMClassifier(
            n_estimators=500,
            reg_lambda=1,
            colsample_bytree=0.8,
            early_stopping_rounds=15,
            verbose=-1,
        )
        trees.fit(features[train], labels[train], eval_set=[(features[valid], labels[valid])])
        probabilities[held] = trees.predict_proba(features[held])
    return probabilities


def _top(priority: np.ndarray, count: int) -> np.ndarray:
    return (-priority).argsort(1).argsort(1) < count


CHECKS = {
    "faithfulness": (faithfulness, ("satimage", "telco_churn", "wine_quality"), 1),
    "suspects": (suspect_labels, ("phoneme", "satimage", "letter"), 3),
}


def main() -> None:
    benchmark = Benchmark("explanations", __doc__)

    def run(check: str, table: str, seed: int) -> Figures:
        return CHECKS[check][0](load_split(benchmark.data, table, seed), seed)

    for check, (_, tables, seeds) in CHECKS.items():
        for table in tables:
            for seed in range(seeds):
                benchmark.measure(run, check=check, table=table, seed=seed)
    for part in benchmark.means(["check", "table"]).partition_by("check"):
        show(part.select(column for column in part if column.count()))


if __name__ == "__main__":
    main()
