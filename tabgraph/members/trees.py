"""Boosted trees, by CatBoost. They are also the yardstick of the report and of backtests."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import torch

from tabgraph.config import Settings
from tabgraph.config.models import TreeSettings
from tabgraph.data.dataset import Fold
from tabgraph.data.objectives import Absolute, Tweedie
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.data.vocabulary import MOST_LEVELS
from tabgraph.members.base import Batch, Member, Training

PATIENCE = 4.0  # in rounds, times the learning rate
ONE_HOT_LEVELS = 4  # Columns with more get target rates, alone and crossed with each other.
WORK = 1.2e9  # for one fit at an effort of 1, in the units of `_work_for_a_round`
ROUNDS = (150, 2_500)
_SPELT_CODES = np.arange(MOST_LEVELS + 1).astype("S").astype(object)


@dataclass(frozen=True)
class Trees(Member):
    title = "Boosted trees"
    sections: ClassVar[set[str]] = {"trees"}

    task: Task
    booster: Any  # None if the rows gave nothing to split
    learning_rate: float = 0.0

    @classmethod
    def joins(cls, fold: Fold, settings: Settings) -> bool:
        """On a table so large that they could afford few rounds, the networks are far ahead."""
        affordable = _work_for_a_round(fold.train, fold.encoder.task) * ROUNDS[0] < 2 * WORK
        return settings.model == "auto" and settings.preset != "paper" and affordable

    @property
    def rounds(self) -> int:
        return self.booster.tree_count_ if self.booster else 0

    @classmethod
    def fit(cls, training: Training) -> Self:
        import catboost  # Slow to import, and some models do without it.

        fold, task = training.fold, training.fold.encoder.task
        train, valid = (rows[rows.labelled] for rows in (fold.train, fold.valid))
        if not (
            np.ptp(train.target) and any(np.ptp(a, 0).any() for a in (train.numbers, train.codes))
        ):
            return cls(task, None)
        if timed := bool(fold.encoder.timeline):
            train = train[np.argsort(train.time, kind="stable")]
        own, deadline = (
            _sized(training.settings.trees, train, task),
            time.monotonic() + training.seconds,
        )
        assert own.rounds and own.learning_rate

        def go_on(state: Any) -> bool:
            training.progress(state.iteration / own.rounds)
            return time.monotonic() < deadline

        booster = catboost.CatBoost(
            _objective(task)
            | {
                "iterations": own.rounds,
                "learning_rate": own.learning_rate,
                "depth": own.depth,
                # Each border costs time however few the rows are.
                "border_count": int(np.clip(len(train) // 4, 16, 254)),
                "one_hot_max_size": ONE_HOT_LEVELS,
                "has_time": timed,  # A row's target rates then come from earlier rows alone.
                "random_seed": training.settings.seed,
                "thread_count": torch.get_num_threads(),
                "allow_writing_files": False,
                "allow_const_label": True,
                "logging_level": "Silent",
            }
        )
        pools = [_pool(rows, task) for rows in (train, valid) if len(rows)]
        booster.fit(
            pools[0],
            eval_set=pools[1:] or None,
            early_stopping_rounds=round(PATIENCE / own.learning_rate) if pools[1:] else None,
            # A callback is handed the whole history at each round, which is slow.
            callbacks=[SimpleNamespace(after_iteration=go_on)] if deadline < np.inf else None,
        )
        return cls(task, booster, own.learning_rate)

    def refit(self, training: Training, fresh: np.ndarray) -> Self:
        """Fit afresh, with as many rounds for each row."""
        rows = len(training.fold.train.labelled)
        rounds = max(1, round(self.rounds * rows / (rows - len(fresh))))
        own = training.settings.trees.model_copy(
            update={"rounds": rounds, "learning_rate": self.learning_rate or None}
        )
        return self.fit(
            replace(training, settings=training.settings.model_copy(update={"trees": own}))
        )

    def predict(self, batch: Batch) -> np.ndarray:
        if not (self.booster and len(batch.rows)):
            return np.zeros((len(batch.rows), 1, self.task.outputs))
        threads = torch.get_num_threads() if len(batch.rows) > 1_000 else 1
        raw = self.booster.predict(_features(batch.rows), "RawFormulaVal", thread_count=threads)
        raw = torch.from_numpy(raw.reshape(len(raw), 1, -1))
        if self.task.classes == 2:
            raw = torch.cat([torch.zeros_like(raw), raw], 2)
        if self.task.classes:
            return raw.log_softmax(2).numpy()
        return (raw if isinstance(self.task, Tweedie) else self.task.link(raw)).numpy()

    def save(self, folder: Path) -> None:
        if self.booster:
            self.booster.save_model(str(folder / "trees.cbm"))

    @classmethod
    def load(cls, folder: Path, task: Task) -> Self:
        import catboost

        if not (folder / "trees.cbm").exists():
            return cls(task, None)
        booster = catboost.CatBoost().load_model(blob=(folder / "trees.cbm").read_bytes())
        return cls(task, booster, booster.get_all_params()["learning_rate"])


def _sized(own: TreeSettings, rows: Rows, task: Task) -> TreeSettings:
    """As many rounds as the effort pays for, and longer steps where those are few."""
    rounds = own.rounds or int(np.clip(own.effort * WORK / _work_for_a_round(rows, task), *ROUNDS))
    rate = own.learning_rate or float(np.clip(70 / rounds, 0.04, 0.2))
    return own.model_copy(update={"rounds": rounds, "learning_rate": rate})


def _work_for_a_round(rows: Rows, task: Task) -> float:
    """A column costs as much as 8,000 rows before it has any, and a category as six numbers."""
    columns = rows.numbers.shape[1] + 6 * rows.codes.shape[1] + 1
    return (len(rows) + 8_000) * columns * (task.classes if task.classes > 2 else 1)


def _features(rows: Rows) -> Any:
    from catboost import FeaturesData

    numbers = np.ascontiguousarray(rows.numbers) if rows.numbers.shape[1] else None
    return FeaturesData(numbers, _SPELT_CODES[rows.codes] if rows.codes.shape[1] else None)


def _pool(rows: Rows, task: Task) -> Any:
    from catboost import Pool

    labels, baseline = rows.target.astype(int) if task.classes else rows.target, None
    if isinstance(task, Tweedie):
        labels, baseline = labels / task.level, rows.offset
    return Pool(_features(rows), labels, weight=rows.weight, baseline=baseline, thread_count=1)


def _objective(task: Task) -> dict[str, Any]:
    if task.classes > 2:
        return {"loss_function": "MultiClass", "classes_count": task.classes}
    if isinstance(task, Tweedie):
        loss = "Poisson" if task.power == 1 else f"Tweedie:variance_power={task.power}"
        # One Newton step overshoots on a heavy tail.
        return {"loss_function": loss, "leaf_estimation_iterations": 5}
    if isinstance(task, Absolute):
        return {"loss_function": "MAE"}
    return {"loss_function": "Logloss" if task.classes else "RMSE"}
