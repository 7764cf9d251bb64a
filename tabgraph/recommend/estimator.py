"""The recommender."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tabgraph.config import make_settings
from tabgraph.config.presets import Preset
from tabgraph.config.recommender import Base
from tabgraph.errors import InputError
from tabgraph.io.frames import as_array, to_series
from tabgraph.pipeline.steps import InProcess, Table
from tabgraph.recommend.model import Recommender
from tabgraph.recommend.training import TrainRecommender


class ItemGraphRecommender(BaseEstimator):
    """FISM or NAIS with a learned graph of items, trained on pairs of ids of any type.

    Parameters
    ----------
    base : {"fism", "nais"}, default="fism"
        How an item's similarities to a history are added up. NAIS weighs them, and is slower.
    graph : bool, default=True
        Whether to learn the item graph beside the base.
    preset : {"fast", "default", "best", "paper"}, default="default"
        A starting point for the other settings.
    random_state : int or None, default=0
        The seed. None means 0.
    time_limit : float or None, default=None
        Seconds for `fit`.
    device : str, default="auto"
        Where to train: "cpu", "cuda" or "cuda:N". "auto" takes CUDA if torch finds it.
    settings : mapping or None, default=None
        Any other `recommender` setting, such as `{"neighbours": 128, "k": 3}`.
    """

    def __init__(
        self,
        base: Base = "fism",
        graph: bool = True,
        preset: Preset = "default",
        random_state: int | None = 0,
        *,
        time_limit: float | None = None,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.base = base
        self.graph = graph
        self.preset = preset
        self.random_state = random_state
        self.time_limit = time_limit
        self.device = device
        self.settings = settings

    def fit(self, users: Any, items: Any) -> Self:
        """Learn from pairs: `users[n]` has `items[n]`. A few only stop the training and blend."""
        own = {"user": "user", "item": "item", "base": self.base, "graph": self.graph}
        settings = make_settings(
            {"preset": self.preset, "seed": self.random_state or 0, "device": self.device},
            {"time_limit": self.time_limit, "recommender": {"test_share": 0}},
            {"recommender": self.settings or {}},
            {"recommender": own},
        )
        with tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch:
            table = Table(rows=pl.LazyFrame(_pairs(users, items)))
            result = InProcess(scratch)(TrainRecommender(table, settings))
            self.model_, self.summary_ = result.value.model, result.summary
        return self

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """For each pair, the chance that the item is the user's next. An unknown item gets 0."""
        check_is_fitted(self)
        return self.model_.scores(*_pairs(users, items))

    def recommend(self, users: Any = None, k: int | None = None) -> pl.DataFrame:
        """The top k unseen items of each user (by default, all): user, item, rank and score.

        `k` is by default the setting `k`, 10. An unknown user gets the most popular items.
        """
        check_is_fitted(self)
        asked = None if users is None else _ids("user", users)
        return pl.concat(self.model_.recommendations(asked, k))

    def recommend_for(self, history: Any, k: int | None = None) -> pl.DataFrame:
        """The top k items for a new user who has the items of `history`: item, rank and score."""
        items = _ids("item", history)
        # A pair with no item still makes its user known, with an empty history.
        items = items.clone().extend_constant(None, 1)
        return self.with_histories([0] * len(items), items).recommend(k=k).select(pl.nth(1, 2, 3))

    def with_histories(self, users: Any, items: Any) -> Self:
        """A copy that knows these users alone, by these pairs alone. Nothing is trained."""
        check_is_fitted(self)
        other = type(self)(**self.get_params())
        other.model_ = self.model_.with_histories(*_pairs(users, items))
        return other

    @property
    def item_graph_(self) -> pl.DataFrame:
        """The learned links: having `source` adds `weight` to the chance of having `target`."""
        check_is_fitted(self)
        if not self.model_.network.graph:
            raise AttributeError("This recommender was trained with graph=False.")
        return self.model_.links()

    def save(self, folder: Path | str) -> None:
        """Write the model to a folder that `tabgraph.load` opens."""
        check_is_fitted(self)
        self.model_.save(folder)


def recommender_of(model: Recommender) -> ItemGraphRecommender:
    """A fitted estimator around a trained recommender."""
    settings, own = model.settings, model.settings.recommender
    others = own.model_dump(exclude={"user", "item", "base", "graph"})
    estimator = ItemGraphRecommender(
        own.base, own.graph, settings.preset, settings.seed, settings=others
    )
    estimator.model_ = model
    return estimator


def _pairs(users: Any, items: Any) -> list[pl.Series]:
    columns = [_ids("user", users), _ids("item", items)]
    if len(columns[0]) != len(columns[1]):
        raise InputError(f"There are {len(columns[0]):,} users, but {len(columns[1]):,} items.")
    return columns


def _ids(name: str, values: Any) -> pl.Series:
    """One column of ids. A lone id is a column of one."""
    if isinstance(values, set | frozenset | range):
        values = list(values)
    if not isinstance(values, pl.Series) and not (hasattr(values, "iloc") and values.ndim == 1):
        values = np.atleast_1d(as_array(values))
        if values.ndim != 1:
            raise InputError(f"The {name} ids must be one column, not of shape {values.shape}.")
    return to_series(name, values)
