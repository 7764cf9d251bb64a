"""A quick boosted-tree model, to show what the table gives with little effort."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from tabgraph.data.dataset import Dataset
from tabgraph.data.rows import Rows
from tabgraph.explain.swaps import shortlist
from tabgraph.model.blend import combine, fit_blend

TRAINING_ROWS = 30_000
VALIDATION_ROWS = 5_000
COLUMNS = 100
TREES = 400
MOST_LEVELS = 255


@dataclass(frozen=True)
class Baseline:
    outputs: np.ndarray
    description: str


def boosted_trees(data: Dataset, judged: Rows) -> Baseline | None:
    """Outputs for the `judged` rows; None if the training rows give trees nothing to learn."""
    encoder, train = data.encoder, data.train.sample(TRAINING_ROWS)
    columns = shortlist(encoder, train, COLUMNS)
    if not len(columns) or np.ptp(train.target) == 0:
        return None
    numbers, codes = (np.isin(c, columns) for c in (encoder.number_columns, encoder.code_columns))
    # Trees take no more levels than they have bins. Such a column still counts by its frequency.
    categorical = np.append(
        np.zeros(numbers.sum(), bool), encoder.vocabulary.levels[codes] <= MOST_LEVELS
    )

    def features(rows: Rows) -> np.ndarray:
        return np.hstack([rows.numbers[:, numbers], rows.codes[:, codes]])

    # Every class has a tree of its own in each round, so many classes get fewer, longer steps.
    rounds = int(np.clip(TREES // (encoder.classes if encoder.classes > 2 else 1), 5, 150))
    make = HistGradientBoostingClassifier if encoder.classes else HistGradientBoostingRegressor
    valid = data.valid.sample(VALIDATION_ROWS)
    valid = valid[np.isin(valid.target, train.target)] if encoder.classes else valid
    trees = make(
        learning_rate=float(np.clip(10 / rounds, 0.1, 0.4)),
        max_iter=rounds,
        min_samples_leaf=int(np.clip(len(train) // 20, 1, 20)),
        l2_regularization=1.0,
        categorical_features=categorical,
        early_stopping=bool(len(valid)),
        n_iter_no_change=5,
        random_state=0,
    )
    stopping = {"X_val": features(valid), "y_val": valid.target} if len(valid) else {}
    weights = {"sample_weight": train.weight} if np.ptp(train.weight) else {}
    if weights and stopping:
        weights["sample_weight_val"] = valid.weight
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        trees.fit(features(train), train.target, **weights, **stopping)

    def heads(rows: Rows) -> np.ndarray:
        chances = np.full((len(rows), 1, encoder.classes), 1e-9)
        if len(rows):
            chances[:, 0, trees.classes_.astype(int)] += trees.predict_proba(features(rows))
        return np.log(chances)

    if encoder.classes:
        # Calibrated as the networks are, or stopping after a few rounds would count against them.
        sharpness, _ = fit_blend(heads(valid), valid, np.ones(1))
        outputs = combine(heads(judged), sharpness)
    else:
        outputs = encoder.decode_values(trees.predict(features(judged)))[:, None]
    used = f"{_part(len(train), len(data.train.labelled))} training rows"
    if len(columns) < len(encoder.used_columns):
        used += f" and the {len(columns)} columns that correlate most with the target"
    description = (
        f"The trees are scikit-learn's, untuned: {trees.n_iter_} rounds on {used}. "
        "Tuned trees may well do better."
    )
    return Baseline(outputs, description)


def _part(count: int, whole: int) -> str:
    return f"{count:,} of the {whole:,}" if count < whole else f"the {whole:,}"
