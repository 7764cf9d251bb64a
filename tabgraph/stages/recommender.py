"""From a table of user and item ids to a trained recommender."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.errors import InputError
from tabgraph.models.recommender import ItemNetwork
from tabgraph.models.training import choose_device, seeded, train
from tabgraph.progress import Progress, silent
from tabgraph.stages.summary import summarised
from tabgraph.table.interactions import Interactions, held_out, id_columns
from tabgraph.trained.ranking import Ranks
from tabgraph.trained.recommender import Recommender


def train_recommender(
    table: pl.LazyFrame, settings: Settings, out: Path, progress: Progress = silent
) -> None:
    """Save the model at `out/model`. Held-out pairs stay out of its weights, not its histories."""
    own = settings.recommender
    if not own.user or not own.item or own.user == own.item:
        raise InputError("A recommender needs a user column and another, item column.")
    with summarised(out) as summary:
        pairs = Interactions.of(*id_columns(table, own.user, own.item))
        valid, test = held_out(pairs.digests(), own.validation_share, own.test_share)
        learned = pairs[~valid & ~test]
        with seeded(settings.seed):
            network = ItemNetwork(len(pairs.items), own).to(choose_device(settings.device))
        train(
            network,
            lambda users: network.training_loss(learned.matrix[users]),
            lambda candidate: float("nan"),
            np.arange(len(pairs.users)),
            own.model_copy(update={"epochs": own.epochs or 30, "batch_size": 128}),
            settings.seed,
            progress=partial(progress, "recommender"),
        )
        model = Recommender(settings, network, pairs, learned.matrix.sum(0), test)
        summary.figures |= {"rows": len(pairs), "users": len(pairs.users), "items": len(pairs.items)}
        summary.figures |= Ranks.on_test_pairs(model).figures("test")
        model.save(out / "model")
