"""Whether a challenger may replace the champion. The gate only vetoes; nothing is tuned on it."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tabgraph.data.rows import Rows
from tabgraph.data.task import constant_outputs, row_losses
from tabgraph.errors import InputError
from tabgraph.model.model import Model
from tabgraph.recommend.model import Recommender
from tabgraph.recommend.ranking import Ranks

ENOUGH_ROWS = 100
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    figures: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Losses:
    """For each row: each contender's loss, its weight, and the group that it varies with."""

    challenger: np.ndarray
    constant: np.ndarray
    champion: np.ndarray | None
    weight: np.ndarray
    group: np.ndarray


def judge(
    challenger: Model,
    champion: Model | None,
    unseen: pl.DataFrame,
    train: Rows | None,
    tolerance: float,
) -> Verdict:
    """Compare on rows that neither has seen. The constant guess is fitted to `train`, or them."""
    rows = challenger.encoder.encode(unseen)
    kept = rows.labelled
    if not len(kept):
        return _unjudged(first=champion is None)
    guess = constant_outputs(train or rows, challenger.encoder, len(rows))
    losses = Losses(
        challenger=row_losses(challenger.outputs(rows), rows, challenger.encoder),
        constant=row_losses(guess, rows, challenger.encoder),
        champion=_champion_losses(champion, unseen)[kept] if champion else None,
        weight=rows.weight[kept].astype(float),
        group=rows.group[kept],
    )
    return decide(losses, tolerance, "log loss" if challenger.encoder.classes else "squared error")


def judge_recommender(
    challenger: Recommender, champion: Recommender | None, tolerance: float
) -> Verdict:
    if champion and (champion.user, champion.item) != (challenger.user, challenger.item):
        raise InputError(f"That recommends {champion.item!r} for {champion.user!r}.")
    ranks = Ranks.on_test_pairs(challenger, champion)
    if not len(ranks.users):
        return _unjudged(first=champion is None)
    losses = Losses(
        challenger=np.log(ranks.model),
        constant=np.log(ranks.popularity),
        champion=None if ranks.champion is None else np.log(ranks.champion),
        weight=np.ones(len(ranks.users)),
        group=ranks.users.astype(np.uint64) + 1,
    )
    return decide(losses, tolerance, "log rank", "the most popular items")


def check_comparable(challenger: Model, champion: Model) -> None:
    new, old = challenger.encoder.target, champion.encoder.target
    if (new.name, new.task) != (old.name, old.task):
        raise InputError(f"That does {old.task} of {old.name!r}, this {new.task} of {new.name!r}.")


def decide(
    losses: Losses, tolerance: float, measure: str = "loss", baseline: str = "a constant guess"
) -> Verdict:
    count, first = len(losses.weight), losses.champion is None
    loss, constant = (
        np.average(x, weights=losses.weight) for x in (losses.challenger, losses.constant)
    )
    figures = {"rows": count, "challenger_loss": float(loss), "constant_loss": float(constant)}
    found = f"{measure} {loss:.4g} on {count:,} held-out rows"

    gain, error = _mean_and_error(losses.constant - losses.challenger, losses)
    useful = gain > _STANDARD_ERRORS * error
    if first and not useful and count < ENOUGH_ROWS:
        return Verdict(True, f"It is the first, and {count} rows are too few to judge it.", figures)
    if losses.champion is not None and not np.isnan(losses.champion).all():
        # A label that is new to the champion has no loss, and is left out of this comparison.
        known = ~np.isnan(losses.champion)
        theirs = float(np.average(losses.champion[known], weights=losses.weight[known]))
        excess, error = _mean_and_error(losses.challenger - losses.champion, losses)
        figures |= {"champion_loss": theirs, "excess_loss": excess, "excess_loss_error": error}
        found += f", against the champion's {theirs:.4g}"
        if useful and excess > max(_STANDARD_ERRORS * error, tolerance * theirs):
            return Verdict(False, f"It is clearly worse than the champion: {found}.", figures)
    if not useful:
        reason = f"It is not clearly better than {baseline} ({constant:.4g}): {found}."
        return Verdict(False, reason, figures)
    return Verdict(True, f"It passed the gate: {found} ({baseline}: {constant:.4g}).", figures)


def _unjudged(first: bool) -> Verdict:
    return Verdict(first, "There are no held-out rows to judge it on.", {"rows": 0})


def _champion_losses(champion: Model, frame: pl.DataFrame) -> np.ndarray:
    rows = champion.encoder.encode(frame)
    losses = np.full(len(rows), np.nan)
    losses[rows.labelled] = row_losses(champion.outputs(rows), rows, champion.encoder)
    return losses


def _mean_and_error(differences: np.ndarray, losses: Losses) -> tuple[float, float]:
    """A weighted mean and its standard error. The rows of one group count as one draw."""
    known = ~np.isnan(differences)
    differences, weight, group = differences[known], losses.weight[known], losses.group[known]
    mean = np.average(differences, weights=weight)
    draws = np.where(group > 0, group, np.arange(len(group), dtype=np.uint64))
    sums = np.bincount(np.unique(draws, return_inverse=True)[1], weight * (differences - mean))
    return float(mean), float(np.sqrt((sums**2).sum()) / weight.sum())
