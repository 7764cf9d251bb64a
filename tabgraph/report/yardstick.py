"""Quick boosted trees, to show what the table gives with little effort."""

from dataclasses import replace

import numpy as np

from tabgraph.config import Settings
from tabgraph.config.models import TreeSettings
from tabgraph.data.dataset import Dataset, Fold
from tabgraph.data.rows import Rows
from tabgraph.explain.swaps import shortlist
from tabgraph.members.base import Batch, Training
from tabgraph.members.trees import Trees
from tabgraph.model.held_out import HeldOut
from tabgraph.pipeline.members import cross_fitted

TRAINING_ROWS = 30_000
VALIDATION_ROWS = 5_000
COLUMNS = 100
TREES = 400


def quick_trees(data: Dataset, held_out: HeldOut) -> tuple[np.ndarray, str]:
    """The trees' outputs for the held-out rows, and a sentence on how they were fitted."""
    encoder, task, rows = data.encoder, data.encoder.task, held_out.rows
    columns = shortlist(encoder, data.fold().train, COLUMNS)
    numbers, codes = (np.isin(c, columns) for c in (encoder.number_columns, encoder.code_columns))

    def narrowed(rows: Rows) -> Rows:
        return replace(rows, numbers=rows.numbers[:, numbers], codes=rows.codes[:, codes])

    # Every class has a tree of its own in each round, so many classes get fewer, longer steps.
    rounds = int(np.clip(TREES // (task.classes if task.classes > 2 else 1), 5, 150))
    own = TreeSettings(
        rounds=rounds,
        learning_rate=float(np.clip(20 / rounds, 0.1, 0.5)),
        depth=6 if task.classes < 20 else 3,
    )
    heads = np.empty((len(rows), 1, task.outputs))
    for number in range(1, 1 + (data.fold_count if held_out.split == "valid" else 1)):
        fold = data.fold(number)
        train, valid = fold.train.sample(TRAINING_ROWS), fold.valid.sample(VALIDATION_ROWS)
        small = Fold(encoder, narrowed(train), narrowed(valid))
        trees = Trees.fit(Training(fold=small, settings=Settings(trees=own)))
        scored = np.isin(rows.position, fold.valid.position) | (held_out.split == "test")
        heads[scored] = trees.predict(Batch(narrowed(rows[scored])))

    # Calibrated as the networks are, or stopping after a few rounds would count against them.
    outputs = cross_fitted(task, {"trees": trees}, {"trees": heads}, rows)
    whole = len(fold.train.labelled)
    used = f"{f'{len(train):,} of ' if len(train) < whole else ''}the {whole:,} training rows"
    if len(columns) < len(encoder.used_columns):
        used += f" and the {len(columns)} columns that correlate most with the target"
    return outputs, (
        f"The quick trees are CatBoost's, untuned: {trees.rounds} rounds on {used}. "
        "Tuned trees may well do better."
    )
