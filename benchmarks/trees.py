"""Boosted trees with native categories, stopped early on the validation rows."""

from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import xgboost
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks.harness import Figures, timed
from benchmarks.tables import Split

TREES = ("lightgbm", "xgboost", "catboost")
ROUNDS, PATIENCE = 3000, 50


def with_categories(features: pl.DataFrame) -> pd.DataFrame:
    text = pl.selectors.string()
    codes = text.fill_null("").rank("dense").cast(pl.Int32)
    frame = features.with_columns(codes, pl.selectors.temporal().to_physical()).to_pandas()
    frame = frame.astype(dict.fromkeys(features.select(text).columns, "category"))
    return frame.set_axis([f"x{i}" for i in range(features.width)], axis=1)


def candidates(library: str, split: Split, categories: list[str]) -> list[tuple[Any, Figures]]:
    """Models with their `fit` arguments: a shallow and a deep one, or CatBoost's own choice."""
    kind = "Regressor" if split.regression else "Classifier"
    shared = {"n_estimators": ROUNDS, "early_stopping_rounds": PATIENCE}
    if library == "catboost":
        rate = 0.05 if len(split.train) < 10_000 else 0.1
        options = {"cat_features": categories, "verbose": False, "allow_writing_files": False}
        return [(getattr(catboost, f"CatBoost{kind}")(learning_rate=rate, **shared, **options), {})]
    shared |= {"learning_rate": 0.05, "subsample": 0.8, "colsample_bytree": 0.8, "reg_lambda": 1}
    if library == "lightgbm":
        make = getattr(lightgbm, f"LGBM{kind}")
        return [(make(num_leaves=n, subsample_freq=1, verbose=-1, **shared), {}) for n in (15, 127)]
    make = getattr(xgboost, f"XGB{kind}")
    return [
        (make(max_depth=depth, enable_categorical=True, **shared), {"verbose": False})
        for depth in (4, 9)
    ]


def refitted(stopped: Any) -> Any:
    """An unfitted copy that boosts for as many rounds as were best."""
    rounds = {"n_estimators": stopped.best_iteration_ + 1, "early_stopping_rounds": None}
    return type(stopped)(**stopped.get_params() | rounds)


def run_bag(library: str, split: Split) -> Figures:
    """Test scores of five models, each stopped on its own fifth of the other rows.

    Of the library's candidates, the one with the best out-of-fold loss is taken.
    """
    frame, rows = with_categories(split.features), np.append(split.train, split.valid)
    categories, target = list(frame.select_dtypes("category")), split.target
    folds = (KFold if split.regression else StratifiedKFold)(5, shuffle=True, random_state=0)

    def fitted(train: np.ndarray, valid: np.ndarray) -> list[tuple[float, np.ndarray]]:
        found = []
        for model, options in candidates(library, split, categories):
            stopping = [(frame.iloc[valid], target[valid])]
            model.fit(frame.iloc[train], target[train], eval_set=stopping, **options)
            predict = model.predict if split.regression else model.predict_proba
            loss = split.score(predict(frame.iloc[valid]), valid)["loss"]
            found.append((loss, predict(frame.iloc[split.test])))
        return found

    parts, seconds = timed(
        lambda: [fitted(rows[a], rows[b]) for a, b in folds.split(rows, target[rows])]
    )
    best = min(zip(*parts, strict=True), key=lambda bag: sum(loss for loss, _ in bag))
    predicted = np.mean([predicted for _, predicted in best], axis=0)
    return split.score(predicted, split.test) | {"fit_seconds": seconds}


def run_trees(library: str, split: Split) -> Figures:
    """Test scores of the library's candidate that is best on the validation rows."""
    frame = with_categories(split.features)
    categories = list(frame.select_dtypes("category"))

    def predict(model: Any, rows: np.ndarray) -> np.ndarray:
        return (model.predict if split.regression else model.predict_proba)(frame.iloc[rows])

    def fit() -> Any:
        train = frame.iloc[split.train], split.target[split.train]
        valid = [(frame.iloc[split.valid], split.target[split.valid])]
        models = [
            model.fit(*train, eval_set=valid, **options)
            for model, options in candidates(library, split, categories)
        ]
        return min(models, key=lambda m: split.score(predict(m, split.valid), split.valid)["loss"])

    model, seconds = timed(fit)
    return split.score(predict(model, split.test), split.test) | {
        "valid_loss": split.score(predict(model, split.valid), split.valid)["loss"],
        "fit_seconds": seconds,
    }
