"""A regressor's quantiles, from its errors on held-out rows.

Additive models of a row's evidence give its chance of an exact zero, and otherwise a centre and a
spread on each side of it. The held-out errors, in units of those spreads, give the shape.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tabgraph.data.rows import Rows
from tabgraph.data.task import Regression, Task
from tabgraph.errors import InputError
from tabgraph.files import load_arrays, save_arrays
from tabgraph.model.evidence import LEVEL, Terms

FEWEST_ROWS = PARTS = 5
PENALTY, SIDE_PENALTY, SHIFT_PENALTY = 30.0, 4.0, 10.0
TIMED_PENALTY = 30.0
DRIFT_MARGIN = 1.5
MANY_ZEROS = 0.01
STEPS = 12
LOGITS = np.linspace(-14, 14, 281)  # of the levels at which the shape is kept
SHOWN_COVERAGES = (0.5, 0.8, 0.9, 0.95)


def quantile_levels(given: ArrayLike, what: str = "A quantile") -> np.ndarray:
    """Check one share or a list of them."""
    levels = np.atleast_1d(given)
    if levels.ndim > 1 or levels.dtype.kind != "f" or not ((levels > 0) & (levels < 1)).all():
        raise InputError(f"{what} is between 0 and 1, such as 0.9, not {given!r:.40}.")
    return levels.astype(float)


def interval_levels(coverage: float) -> np.ndarray:
    """The levels of a central interval's lower and upper bound."""
    return 0.5 + quantile_levels(coverage, "An interval's coverage")[0] * np.array([-0.5, 0.5])


SHOWN_LEVELS = np.concatenate([*map(interval_levels, SHOWN_COVERAGES)])


class Spread(NamedTuple):
    """Where each row's target is expected, in the target's units."""

    zero: np.ndarray  # the chance of an exact zero. The rest describe the other values.
    centre: np.ndarray
    below: np.ndarray
    above: np.ndarray

    def standardised(self, truth: np.ndarray) -> np.ndarray:
        return (truth - self.centre) / np.where(truth < self.centre, self.below, self.above)


@dataclass(frozen=True)
class Intervals:
    """It holds coefficients and one distribution, and nothing of any single row."""

    task: Regression
    terms: Terms
    coefficients: np.ndarray  # (terms, 5): of zero, the scale, the shift, below and above
    shape: np.ndarray  # the standardised errors' quantiles, at `LOGITS`
    whole: np.ndarray  # whether the target is in whole numbers

    @classmethod
    def fit(cls, task: Regression, rows: Rows, found: np.ndarray) -> tuple[Self, np.ndarray]:
        """Calibrate on labelled rows that the members did not learn from, given their evidence.

        Also returns each row's bounds for `SHOWN_COVERAGES`, as calibrated on other rows.
        """
        timed = not np.isnan(rows.time).all()
        part = _parts(rows, timed)
        truth = task.decode(rows.target).to_numpy()
        weight = rows.weight / rows.weight.mean(dtype=float)
        is_zero = (truth == 0) & (task.lowest == 0)
        fewest_others = min(np.sum(~is_zero & (part != number)) for number in range(PARTS))
        if is_zero.mean() < MANY_ZEROS or fewest_others < FEWEST_ROWS:
            is_zero[:] = False
        # Rows that are near in time err alike, and their features would learn the season's errors.
        features = rows.without_features if timed else rows
        terms = Terms.fit(found, features.numbers, features.codes, log_link=task.takes_exposure)
        design, predicted = terms(found, rows.numbers, rows.codes), _predicted(task, found)
        penalties = terms.penalties * PENALTY * (TIMED_PENALTY if timed else 1)

        def fitted(kept: np.ndarray) -> np.ndarray:
            errors = (truth - predicted)[kept] / task.deviation
            return _fit(design[kept], errors, is_zero[kept], weight[kept], penalties)

        spreads = np.empty((len(Spread._fields), len(rows)))
        for own in (part == number for number in np.unique(part)):
            spreads[:, own] = _spread(design[own] @ fitted(~own), predicted[own], task.deviation)
        errors = Spread(*spreads).standardised(truth)

        drift = _drift(errors[~is_zero], part[~is_zero]) if timed else 0.0

        def shape(kept: np.ndarray) -> np.ndarray:
            return _shape(
                errors[kept & ~is_zero], weight[kept & ~is_zero], 1 + DRIFT_MARGIN * drift
            )

        everything, whole = np.ones(len(rows), bool), np.array([not (truth % 1).any()])
        intervals = cls(task, terms, fitted(everything), shape(everything), whole)
        bounds = np.empty((len(rows), len(SHOWN_LEVELS)))
        for own in (part == number for number in np.unique(part)):
            others = replace(intervals, shape=shape(~own))
            bounds[own] = others._quantiles(Spread(*spreads[:, own]), SHOWN_LEVELS)
        return intervals, bounds

    def quantiles(self, rows: Rows, found: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(rows, levels) in the target's units. They never fall as the level rises."""
        linear = self.terms(found, rows.numbers, rows.codes) @ self.coefficients
        unit = self.task.deviation * self.terms.stretch(found)
        return self._quantiles(_spread(linear, _predicted(self.task, found), unit), levels)

    def _quantiles(self, spread: Spread, levels: np.ndarray) -> np.ndarray:
        zero, centre, below, above = (column[:, None] for column in spread)
        among_others = np.log((levels - zero).clip(1e-300) / (1 - levels))
        errors = np.interp(among_others, LOGITS, self.shape)
        values = centre + errors * np.where(errors < 0, below, above)
        values = np.where(levels <= zero, 0, values.clip(self.task.lowest))
        return values.round() + 0.0 if self.whole else values

    def save(self, folder: Path) -> None:
        save_arrays(folder / "terms", vars(self.terms))
        save_arrays(
            folder / "fit", {n: getattr(self, n) for n in ("coefficients", "shape", "whole")}
        )

    @classmethod
    def load(cls, folder: Path, task: Task) -> Self | None:
        """None if none were saved."""
        if not (isinstance(task, Regression) and folder.exists()):
            return None
        return cls(task, Terms(**load_arrays(folder / "terms")), **load_arrays(folder / "fit"))


def _predicted(task: Regression, found: np.ndarray) -> np.ndarray:
    return task.predictions(found[:, LEVEL, None])[:, 0]


def _parts(rows: Rows, timed: bool) -> np.ndarray:
    """Spans of time, or else whole groups dealt out in turn. With too few of those, rows."""
    distinct, place = np.unique(rows.time if timed else rows.units, return_inverse=True)
    if len(distinct) < PARTS:
        return np.arange(len(rows)) % PARTS
    return place * PARTS // len(distinct) if timed else place % PARTS


def _spread(linear: np.ndarray, predicted: np.ndarray, unit: np.ndarray | float) -> Spread:
    zero, scale, shift, below, above = linear.T
    scale, below, above = unit * np.exp([scale, scale + below, scale + above])
    return Spread(0.5 + 0.5 * np.tanh(zero / 2), predicted + shift * scale, below, above)


def _fit(
    design: np.ndarray,
    errors: np.ndarray,
    is_zero: np.ndarray,
    weight: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """The (terms, 5) coefficients that `_spread` reads."""
    zero = -100.0 * np.eye(len(penalties))[0]
    if is_zero.any():
        zero = _log_odds(design, is_zero, weight, penalties / 10)
    design, errors, weight = design[~is_zero], errors[~is_zero], weight[~is_zero]
    scale = _log_sizes(design, abs(errors), weight, penalties)
    errors = errors * np.exp(-design @ scale)
    shift = np.zeros_like(scale)
    if is_zero.any():  # The other values lie above a prediction that allows for zeros.
        hessian = design.T * weight @ design + np.diag(SHIFT_PENALTY * penalties)
        shift = np.linalg.solve(hessian, design.T @ (weight * errors.clip(-4, 4)))
        errors = errors - design @ shift
    sides = [
        _log_sizes(design[side], abs(errors[side]), weight[side], SIDE_PENALTY * penalties)
        if side.sum() >= FEWEST_ROWS
        else 0 * scale
        for side in (errors < 0, errors >= 0)
    ]
    return np.column_stack([zero, scale, shift, *sides])


def _log_sizes(
    design: np.ndarray, sizes: np.ndarray, weight: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """A penalised gamma regression, by Fisher scoring. No outlier pulls without limit."""
    mean = np.average(sizes, weights=weight) + 1e-9
    inverse = np.linalg.inv(design.T * weight @ design + np.diag(penalties))
    found = np.zeros(len(penalties))
    for _ in range(STEPS):
        pulls = ((sizes / mean + 1e-3) * np.exp(-design @ found) - 1).clip(None, 8)
        found += inverse @ (design.T @ (weight * pulls) - penalties * found)
    found[0] += np.log(mean)
    return found


def _log_odds(
    design: np.ndarray, happened: np.ndarray, weight: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """A penalised logistic regression, by Newton's method."""
    found = np.zeros(len(penalties))
    for _ in range(STEPS):
        chance = 0.5 + 0.5 * np.tanh(design @ found / 2)
        hessian = design.T * (weight * chance * (1 - chance)) @ design + np.diag(penalties)
        gradient = design.T @ (weight * (happened - chance)) - penalties * found
        found += np.linalg.solve(hessian, gradient)
    return found


def _drift(errors: np.ndarray, span: np.ndarray) -> float:
    """How far an interval's ends move between spans of time, beyond chance, in half-widths."""

    def ends(parts: np.ndarray) -> np.ndarray:
        return np.array([np.quantile(errors[parts == p], [0.1, 0.9]) for p in np.unique(parts)])

    random = np.random.default_rng(0)
    chance = np.mean([ends(random.permutation(span)).var(0) for _ in range(20)])
    half_width = np.ptp(np.quantile(errors, [0.1, 0.9])) / 2
    return min(np.sqrt(max(ends(span).var(0).mean() - chance, 0)) / (half_width or 1), 1)


def _shape(errors: np.ndarray, weight: np.ndarray, stretch: float) -> np.ndarray:
    """Quantiles as conformal prediction ranks them, and exponential tails past the extremes."""
    order = np.argsort(errors)
    errors, shares = errors[order], weight[order].cumsum() - (weight[order] - weight.mean()) / 2
    logits = np.log(shares / (weight.sum() + weight.mean() - shares))
    beyond = LOGITS - LOGITS.clip(logits[0], logits[-1])
    shape = np.interp(LOGITS, logits, errors) + beyond * np.ptp(errors) / np.ptp(logits)
    return shape * stretch - np.median(shape) * (stretch - 1)
