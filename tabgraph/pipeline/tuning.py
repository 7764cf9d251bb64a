"""Searching a model's settings by cross-validation: Optuna proposes, and Dask workers fit."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import polars as pl
from distributed import Client

from tabgraph.config import Settings, make_settings
from tabgraph.config.models import Variants
from tabgraph.data.dataset import Dataset
from tabgraph.errors import InputError
from tabgraph.model.judging import chosen_metric
from tabgraph.pipeline.ingest import Ingest
from tabgraph.pipeline.plan import fit_folds
from tabgraph.pipeline.search_space import nested, open_ranges
from tabgraph.pipeline.steps import InProcess, Result, Table
from tabgraph.runtime.cluster import on_one_thread

# Fixed, so that the search does not depend on the number of workers.
_TRIALS_AT_A_TIME = 4


@dataclass(frozen=True)
class Trial:
    number: int
    changes: dict[str, Any]
    scores: list[float]  # one for each fold
    higher_is_better: bool = False

    @property
    def score(self) -> float:
        """The mean over the folds that define it."""
        known = [score for score in self.scores if not np.isnan(score)]
        return float(np.mean(known)) if known else np.nan

    @property
    def loss(self) -> float:
        """What the search minimises."""
        return float(
            np.nan_to_num(-self.score if self.higher_is_better else self.score, nan=np.inf)
        )


def search(
    data: Result[Dataset], given: Mapping[str, Any], client: Client, trials: int
) -> Iterator[Trial]:
    """Yield each trial as it ends. The first is the given settings, so none worse can win."""
    given = {
        **given,
        "variants": dict.fromkeys(Variants.model_fields, ()),
    }  # one member
    settings = make_settings(given)
    metric = chosen_metric(settings)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=settings.seed, constant_liar=True)
    study, ranges = optuna.create_study(sampler=sampler), open_ranges(settings, given)
    for start in range(0, trials, _TRIALS_AT_A_TIME):
        running = []
        for _ in range(min(_TRIALS_AT_A_TIME, trials - start)):
            asked = study.ask(ranges if study.trials else {})
            changes = nested(asked.params)
            score = partial(
                _fold_score, data.folder, make_settings(given, changes).without_secrets()
            )
            folds = range(1, data.value.fold_count + 1)
            running.append(
                (asked, changes, client.map(partial(on_one_thread, score), folds, pure=False))
            )
        for asked, changes, futures in running:
            trial = Trial(
                asked.number,
                changes,
                client.gather(futures),
                bool(metric and metric.higher_is_better),
            )
            study.tell(asked, trial.loss)
            yield trial


def _fold_score(encoded: Path, settings: Settings, fold: int) -> float:
    """Runs on a worker, which reads the encoded table and is never sent its rows."""
    data = Result(Ingest(Table(rows=pl.LazyFrame()), settings), encoded)
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch:
        held_out = fit_folds(data, (fold,), settings, InProcess(scratch)).value.held_out
        if not len(held_out.rows):
            raise InputError("A fold has no labelled row to score. Use fewer folds.")
        # A network that has diverged is the worst, and no fold to leave out.
        if np.isnan(held_out.mean_loss()):
            return -np.inf if held_out.metric and held_out.metric.higher_is_better else np.inf
        return held_out.score()
