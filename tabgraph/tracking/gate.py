"""Whether a challenger may replace the champion. The gate only vetoes; nothing is tuned on it."""

from dataclasses import dataclass, field

import numpy as np

from tabgraph.model.comparison import Losses

ENOUGH_ROWS = 100
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    metrics: dict[str, float] = field(default_factory=dict)


def decide(losses: Losses, tolerance: float) -> Verdict:
    """Veto a challenger that is no better than a constant, or clearly worse than the champion."""
    measure, baseline = losses.measure, losses.baseline
    if not len(losses.weight):
        return _unjudged(first=losses.champion is None)
    count, first = len(losses.weight), losses.champion is None
    loss, constant = (
        np.average(x, weights=losses.weight) for x in (losses.challenger, losses.constant)
    )
    metrics = {"rows": count, "challenger_loss": float(loss), "constant_loss": float(constant)}
    found = f"{measure} {loss:.4g} on {count:,} held-out rows"

    gain, error = _mean_and_error(losses.constant - losses.challenger, losses)
    useful = gain > _STANDARD_ERRORS * error
    if first and not useful and count < ENOUGH_ROWS:
        return Verdict(True, f"It is the first, and {count} rows are too few to judge it.", metrics)
    if losses.champion is not None and not np.isnan(losses.champion).all():
        # A label that is new to the champion has no loss, and is left out of this comparison.
        known = ~np.isnan(losses.champion)
        theirs = float(np.average(losses.champion[known], weights=losses.weight[known]))
        excess, error = _mean_and_error(losses.challenger - losses.champion, losses)
        metrics |= {"champion_loss": theirs, "excess_loss": excess, "excess_loss_error": error}
        found += f", against the champion's {theirs:.4g}"
        if useful and excess > max(_STANDARD_ERRORS * error, tolerance * theirs):
            return Verdict(False, f"It is clearly worse than the champion: {found}.", metrics)
    if not useful:
        reason = f"It is not clearly better than {baseline} ({constant:.4g}): {found}."
        return Verdict(False, reason, metrics)
    return Verdict(True, f"It passed the gate: {found} ({baseline}: {constant:.4g}).", metrics)


def _unjudged(first: bool) -> Verdict:
    return Verdict(first, "There are no held-out rows to judge it on.", {"rows": 0})


def _mean_and_error(differences: np.ndarray, losses: Losses) -> tuple[float, float]:
    """A weighted mean and its standard error. The rows of one group count as one draw."""
    known = ~np.isnan(differences)
    differences, weight, group = differences[known], losses.weight[known], losses.group[known]
    mean = np.average(differences, weights=weight)
    draws = np.where(group > 0, group, np.arange(len(group), dtype=np.uint64))
    sums = np.bincount(np.unique(draws, return_inverse=True)[1], weight * (differences - mean))
    return float(mean), float(np.sqrt((sums**2).sum()) / weight.sum())
