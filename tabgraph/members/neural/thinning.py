"""When one class is nearly everywhere, a weighted sample of its rows stands in for them all."""

from dataclasses import replace

import numpy as np

from tabgraph.data.rows import Rows, spans, subset

KEPT_FOR_EACH_RARE_ROW = 100
LEAST_KEPT = 10_000


def thin(rows: Rows, classes: int, seed: int) -> tuple[np.ndarray, Rows]:
    """The positions to train on, and the rows, reweighted by their chance of being kept.

    Rows that a linear model could mistake for a rare class are all kept: they decide the loss.
    """
    labelled = rows.labelled
    if (wanted := count_kept(rows, classes)) == len(labelled):
        return labelled, rows
    is_rare = _is_rare(rows.target[labelled])
    doubt = np.sqrt(_chance_of_rare(rows.numbers, labelled, is_rare, wanted, seed))
    chance = np.where(is_rare, 1, wanted * (0.7 * doubt / doubt.sum() + 0.3 / len(doubt))).clip(
        0, 1
    )
    weight = rows.weight.copy()
    weight[labelled] /= chance
    return labelled[np.random.default_rng(seed).random(len(chance)) < chance], replace(
        rows, weight=weight
    )


def count_kept(rows: Rows, classes: int) -> int:
    """About how many rows are trained on."""
    target = rows.target[rows.labelled]
    if not classes or len(target) < 2 * LEAST_KEPT or not (rare := int(_is_rare(target).sum())):
        return len(target)
    wanted = max(KEPT_FOR_EACH_RARE_ROW * rare, LEAST_KEPT)
    return len(target) if 2 * wanted > len(target) else wanted


def _is_rare(target: np.ndarray) -> np.ndarray:
    return target != np.bincount(target.astype(int)).argmax()


def _chance_of_rare(
    numbers: np.ndarray, labelled: np.ndarray, is_rare: np.ndarray, wanted: int, seed: int
) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression  # Slow to import, and seldom needed.

    if not numbers.shape[1]:
        return np.ones(len(labelled))
    sample = np.append(np.flatnonzero(is_rare), subset(np.flatnonzero(~is_rare), wanted, seed))
    pilot = LogisticRegression(alpha=10, max_iter=300)
    pilot.fit(numbers[labelled[sample]], is_rare[sample])
    chunks = (numbers[labelled[span]] for span in spans(len(labelled), 2**20))
    return np.concatenate([pilot.predict_proba(chunk)[:, 1] for chunk in chunks])
