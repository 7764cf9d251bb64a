"""The public tables, their 64/16/20 splits, and how predictions on them are scored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import metrics
from sklearn.model_selection import train_test_split

ORDINARY = {
    "titanic": "Survived",
    "german_credit": "class",
    "yeast": "site",
    "phoneme": "class",
    "satimage": "class",
    "wine_quality": "quality",
    "telco_churn": "Churn",
    "bike_sharing": "cnt",
    "letter": "letter",
    "california_housing": "median_house_value",
    "bank_marketing": "y",
    "electricity": "class",
    "adult": "income",
    "diamonds": "price",
}
WIDE = dict.fromkeys(["brain", "lymphoma", "srbct", "tox171"], "class")
TARGETS = ORDINARY | WIDE | {"covertype": "Cover_Type", "criteo": "label", "creditcard": "Class"}
REGRESSION = {"wine_quality", "bike_sharing", "california_housing", "diamonds"}
# Row ids, and columns that give the target away.
LEFT_OUT = {
    "yeast": ["sequence_name"],
    "telco_churn": ["customerID"],
    "titanic": ["PassengerId"],
    "bike_sharing": ["instant", "casual", "registered"],
    "bank_marketing": ["duration"],
}


@dataclass(frozen=True)
class Split:
    features: pl.DataFrame
    target: np.ndarray
    regression: bool
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray

    def rows(self, positions: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
        return self.features[positions], self.target[positions]

    def score(self, predicted: np.ndarray, positions: np.ndarray) -> dict[str, float]:
        """`loss` is the RMSE of values, or the log loss of class probabilities."""
        truth = self.target[positions]
        if self.regression:
            return {"loss": metrics.root_mean_squared_error(truth, predicted)}
        chosen = predicted.argmax(1)
        scores = {
            "loss": -np.log(predicted[np.arange(len(truth)), truth].clip(1e-15)).mean(),
            "accuracy": (chosen == truth).mean(),
            "macro_f1": metrics.f1_score(truth, chosen, average="macro"),
        }
        if predicted.shape[1] == 2:
            scores["roc_auc"] = metrics.roc_auc_score(truth, predicted[:, 1])
            scores["pr_auc"] = metrics.average_precision_score(truth, predicted[:, 1])
        return {name: float(value) for name, value in scores.items()}


def load_split(data: Path, table: str, seed: int, sample: int | None = None) -> Split:
    """A random split, stratified by class, of the table or of `sample` of its rows."""
    frame = pl.read_parquet(data / f"{table}.parquet").drop(LEFT_OUT.get(table, []))
    regression = table in REGRESSION
    target = frame[TARGETS[table]].to_numpy()
    target = target.astype(float) if regression else np.unique(target, return_inverse=True)[1]

    def divide(rows: np.ndarray, size: float) -> list[np.ndarray]:
        classes = None if regression else target[rows]
        return train_test_split(rows, test_size=size, random_state=seed, stratify=classes)

    rows = np.arange(len(frame))
    rest, test = divide(divide(rows, sample)[1] if sample else rows, 0.2)
    return Split(frame.drop(TARGETS[table]), target, regression, *divide(rest, 0.2), test)
