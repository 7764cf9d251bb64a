"""Quick boosted trees, to show what the table gives with little effort."""

from dataclasses import replace

import numpy as np

from tabgraph.config import Settings
from tabgraph.config.models import TreeSettings
from tabgraph.data.dataset import Fold
from tabgraph.data.rows import Rows
from tabgraph.explain.swaps import shortlist
from tabgraph.members.base import Batch, Member, Training
from tabgraph.members.blend import Blend
from tabgraph.members.trees import Trees
from tabgraph.model.held_out import HeldOut
from tabgraph.pipeline.members import cross_fitted

TRAINING_ROWS = 30_000
VALIDATION_ROWS = 5_000
COLUMNS = 100
TREES = 400


def quick_trees(fold: Fold, held_out: HeldOut) -> tuple[np.ndarray, str]:
    """The trees' outputs for the held-out rows, and a sentence on how they were fitted."""
    encoder, task, train = fold.encoder, fold.encoder.task, fold.train.sample(TRAINING_ROWS)
    columns = shortlist(encoder, train, COLUMNS)
    numbers, codes = (np.isin(c, columns) for c in (encoder.number_columns, encoder.code_columns))

    def narrowed(rows: Rows) -> Rows:
        return replace(rows, numbers=rows.numbers[:, numbers], codes=rows.codes[:, codes])

    # Every class has a tree of its own in each round, so many classes get fewer, longer steps.
    rounds = int(np.clip(TREES // (task.classes if task.classes > 2 else 1), 5, 150))
    own = TreeSettings(rounds=rounds, learning_rate=float(np.clip(10 / rounds, 0.1, 0.4)))
    valid = narrowed(fold.valid.sample(VALIDATION_ROWS))
    small = Fold(encoder, narrowed(train), valid)
    trees = Trees.fit(Training(fold=small, settings=Settings(trees=own)))

    # Calibrated as the networks are, or stopping after a few rounds would count against them.
    alone: dict[str, Member] = {"trees": trees}
    heads = {"trees": trees.predict(Batch(narrowed(held_out.rows)))}
    if held_out.split == "valid":
        outputs = cross_fitted(task, alone, heads, held_out.rows)
    else:
        outputs = Blend.fit(task, alone, {"trees": trees.predict(Batch(valid))}, valid)(heads)

    whole = len(fold.train.labelled)
    used = f"{f'{len(train):,} of ' if len(train) < whole else ''}the {whole:,} training rows"
    if len(columns) < len(encoder.used_columns):
        used += f" and the {len(columns)} columns that correlate most with the target"
    return outputs, (
        f"The quick trees are LightGBM's, untuned: {trees.booster.current_iteration()} rounds on "
        f"{used}. Tuned trees may well do better."
    )
