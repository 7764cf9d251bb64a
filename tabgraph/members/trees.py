"""Boosted trees, by LightGBM. They are also the yardstick of the report and of backtests."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.members.base import Batch, Member, Training
from tabgraph.runtime.threads import thread_count

PATIENCE = 2.5  # in rounds, times the learning rate
FEW_TO_SHARE = 10_000  # rows; with fewer, more threads only wait for each other


@dataclass(frozen=True)
class Trees(Member):
    title = "Boosted trees"
    sections: ClassVar[set[str]] = {"trees"}

    task: Task
    booster: Any

    @classmethod
    def fit(cls, training: Training) -> Self:
        import lightgbm  # Slow to import, and most models do without it.

        fold, own, task = training.fold, training.settings.trees, training.fold.encoder.task
        deadline = time.monotonic() + training.seconds

        def dataset(rows: Rows, **options: Any) -> Any:
            rows = rows[rows.labelled]
            categories = [*range(rows.numbers.shape[1], _features(rows[:0]).shape[1] - 1)]
            options |= {"weight": rows.weight, "categorical_feature": categories}
            return lightgbm.Dataset(_features(rows), rows.target, **options)

        def keep_time(state: Any) -> None:
            training.progress(state.iteration / own.rounds)
            if time.monotonic() > deadline:
                raise lightgbm.EarlyStopException(state.iteration, state.evaluation_result_list)

        parameters = _objective(task) | {
            "learning_rate": own.learning_rate,
            "num_leaves": own.leaves,
            "min_data_in_leaf": int(np.clip(len(fold.train) // 20, 1, 20)),
            "lambda_l2": 1.0,
            "feature_fraction": 0.8,
            "seed": training.settings.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1 if len(fold.train) < FEW_TO_SHARE else thread_count(),
            "verbosity": -1,
        }
        train = dataset(fold.train)
        valid = [dataset(fold.valid, reference=train)] if len(fold.valid.labelled) else []
        parameters["early_stopping_round"] = len(valid) * round(PATIENCE / own.learning_rate)
        booster = lightgbm.train(parameters, train, own.rounds, valid, callbacks=[keep_time])
        return cls(task, booster)

    def refit(self, training: Training, fresh: np.ndarray) -> Self:
        rows = len(training.fold.train.labelled)
        rounds = round(self.booster.current_iteration() * rows / (rows - len(fresh)))
        own = training.settings.trees.model_copy(update={"rounds": max(rounds, 1)})
        return self.fit(
            replace(training, settings=training.settings.model_copy(update={"trees": own}))
        )

    def predict(self, batch: Batch) -> np.ndarray:
        if not len(batch.rows):
            return np.empty((0, 1, self.task.outputs))
        means = self.booster.predict(_features(batch.rows), num_threads=torch.get_num_threads())
        if self.task.classes == 2:
            means = np.stack([1 - means, means], 1)
        return self.task.link(torch.from_numpy(means.reshape(len(means), 1, -1))).numpy()

    def save(self, folder: Path) -> None:
        (folder / "trees.txt").write_text(self.booster.model_to_string())

    @classmethod
    def load(cls, folder: Path, task: Task) -> Self:
        import lightgbm

        return cls(task, lightgbm.Booster(model_str=(folder / "trees.txt").read_text()))


def _features(rows: Rows) -> np.ndarray:
    """The numbers, the codes, and a constant, as LightGBM refuses a table with no column."""
    return np.hstack([rows.numbers, rows.codes, np.zeros((len(rows), 1))], dtype=np.float32)


def _objective(task: Task) -> dict[str, Any]:
    """The objective whose predictions are the task's means."""
    if task.classes > 2:
        return {"objective": "multiclass", "num_class": task.classes}
    return {"objective": "binary" if task.classes else "regression"}
