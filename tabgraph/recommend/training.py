"""From a table of user and item ids to a trained recommender."""

import math
import time
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.config.recommender import RecommenderSettings
from tabgraph.data.names import counted
from tabgraph.errors import InputError
from tabgraph.io.ids import id_columns
from tabgraph.members.neural.training import seeded, train
from tabgraph.model.comparison import Comparison
from tabgraph.pipeline.steps import Step, Summary, Table, Work
from tabgraph.pipeline.trained import Champion, Scores, Trained, flat
from tabgraph.recommend.interactions import Interactions, held_out
from tabgraph.recommend.model import SAVED_SETTINGS, Recommender
from tabgraph.recommend.network import ItemNetwork
from tabgraph.recommend.ranking import Ranks
from tabgraph.runtime.hardware import choose_device

MOST_ITEMS = 1_000_000
EPOCHS = 25
STEPS_AN_EPOCH = 24
MOST_STEPS = 3_000
LARGEST_BATCH = 1_024
PAIRS_A_BATCH = 50_000
TRAINING_SHARE_OF_TIME = 0.7


@dataclass(frozen=True)
class TrainedRecommender(Trained):
    baseline = "the most popular items"
    measure = "log rank"

    model: Recommender

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks.on_test_pairs(self.model)

    @property
    def scores(self) -> Scores:
        titles = {"popularity": "popular items"}
        metrics = {titles.get(name, name): own for name, own in self.ranks.metrics.items()}
        rows = f"The scores are from {len(self.ranks.users):,} pairs that the model never saw."
        return Scores("Test pairs", rows, metrics)

    @property
    def against_baseline(self) -> Comparison:
        return self.ranks.compare(self.ranks.popularity)

    def against(self, champion: Champion, table: Table) -> Comparison | None:
        other = champion.model
        if not isinstance(other, Recommender):
            raise InputError(f"That is a {other.family} model.")
        if other.inputs != self.model.inputs:
            raise InputError(f"That recommends {other.item!r} for {other.user!r}.")
        ranks = Ranks.on_test_pairs(self.model, other)
        return (
            ranks.compare(ranks.champion)
            if ranks.champion is not None and len(ranks.users)
            else None
        )


@dataclass(frozen=True)
class TrainRecommender(Step[TrainedRecommender]):
    """The recommender's one step. Held-out pairs stay out of its weights, not its histories."""

    name = "recommend"

    table: Table
    settings: Settings

    @property
    def key(self) -> object:
        return self.table.fingerprint, self.settings.only("device", "time_limit", *SAVED_SETTINGS)

    def compute(self, work: Work) -> None:
        own, seed = self.settings.recommender, self.settings.seed
        deadline = time.monotonic() + (self.settings.time_limit or math.inf)
        pairs = _read(self.table.rows, own, work.summary)
        valid, test = held_out(pairs.digests(), own.validation_share, own.test_share)
        learned = pairs[~valid & ~test]
        users = np.flatnonzero(np.diff(learned.matrix.indptr))
        if len(users) == len(learned):
            raise InputError(
                f"There is nothing to learn from: no {own.user!r} has two different values of "
                f"{own.item!r} outside the held-out pairs."
            )
        with seeded(seed):
            network = ItemNetwork(len(pairs.items), own).to(choose_device(self.settings.device))
        network.adapt(learned.matrix)
        asked, answers = pairs[valid].matrix.nonzero()
        histories = learned.matrix[asked]
        curves = train(
            network,
            users,
            _sized(own, len(users), len(learned)),
            batch_loss=lambda batch: network.loss(learned.matrix[batch], len(users)),
            validate=lambda candidate: candidate.fit_blend(histories, answers)[1],
            seed=seed,
            checkpoint=work.folder / "checkpoint.pt",
            seconds=max(TRAINING_SHARE_OF_TIME * (deadline - time.monotonic()), 0.01),
            progress=partial(work.progress, "recommender"),
        )
        network.blend = network.fit_blend(histories, answers)[0]
        work.summary.curves |= {f"recommender_{name}": curve for name, curve in curves.items()}

        model = Recommender(self.settings, network, pairs, test)
        work.summary.figures |= flat("valid", Ranks.of(pairs[valid], learned, model).metrics)
        work.summary.figures |= flat("test", Ranks.on_test_pairs(model).metrics)
        model.save(work.folder / "model")

    def load(self, folder: Path) -> TrainedRecommender:
        return TrainedRecommender(Recommender.load(folder / "model"), folder / "model")


def _read(table: pl.LazyFrame, settings: RecommenderSettings, summary: Summary) -> Interactions:
    if not settings.user or not settings.item or settings.user == settings.item:
        raise InputError("A recommender needs two different columns: its user and its item.")
    users, items = id_columns(table, settings.user, settings.item)
    pairs = Interactions.of(users, items)
    if not len(pairs):
        raise InputError(f"No row has both a {settings.user!r} and an {settings.item!r}.")
    if len(pairs.items) > MOST_ITEMS:
        raise InputError(
            f"A recommender takes up to {MOST_ITEMS:,} items, and column {settings.item!r} has "
            f"{len(pairs.items):,}. Drop the rarest."
        )
    if spare := len(users) - len(pairs):
        summary.notes.append(f"Left out {counted(spare, 'row')} with a repeated pair or no id.")
    summary.figures |= {"rows": len(pairs), "users": len(pairs.users), "items": len(pairs.items)}
    return pairs


def _sized(settings: RecommenderSettings, users: int, pairs: int) -> RecommenderSettings:
    """Fill in what the user left open, from the table's size alone."""
    largest = min(LARGEST_BATCH, math.ceil(PAIRS_A_BATCH * users / pairs))
    batch = settings.batch_size or min(max(users // STEPS_AN_EPOCH, 32), largest)
    steps = users / min(batch, users)
    chosen = {
        "batch_size": batch,
        "epochs": settings.epochs or settings.effort * np.clip(MOST_STEPS / steps, 2, EPOCHS),
        # The same decay in each epoch, or a large table would forget its rare items.
        "weight_decay": settings.weight_decay * min(1, STEPS_AN_EPOCH / steps),
    }
    return settings.model_copy(update=chosen)
