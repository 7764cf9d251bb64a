"""The one test of "clearly better", for the gate and the report."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from tabgraph.data.metrics import Metric, Predicted

ENOUGH_ROWS = 100
ENOUGH_GROUPS = 5
ENOUGH_OF_A_CLASS = 10
STANDARD_ERRORS = 2.0
RANKING_STANDARD_ERRORS = 3.0
STRATA = 10
DRAWS, DRAWN_ROWS = 30, 10_000

Standing = Literal["better", "level", "worse", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Two contenders' scores on the same rows, and the standard error of their difference."""

    ours: float
    theirs: float
    error: float
    rows: int
    groups: int
    scarce: bool = False  # whether the rows are nearly all of one class
    ranks_well: bool = False  # whether our predictions clearly put the rows in order
    higher_is_better: bool = False  # If so, 1 is perfect. Otherwise the scores are losses.

    @classmethod
    def of(
        cls, ours: np.ndarray, theirs: np.ndarray, weight: np.ndarray, groups: np.ndarray
    ) -> Self:
        """From each row's losses. The rows of one group count as one draw."""
        known = ~np.isnan(ours - theirs)
        if not known.any():
            return cls(ours=np.nan, theirs=np.nan, error=np.inf, rows=0, groups=0)
        ours, theirs, share = ours[known], theirs[known], weight[known] / weight[known].sum()
        distinct, group = np.unique(groups[known], return_inverse=True)
        sums = np.bincount(group, share * (ours - theirs - share @ (ours - theirs)))
        return cls(
            ours=float(share @ ours),
            theirs=float(share @ theirs),
            error=float(np.linalg.norm(sums)) if len(distinct) >= ENOUGH_GROUPS else np.inf,
            rows=len(ours),
            groups=len(distinct),
        )

    @classmethod
    def by(cls, metric: Metric, ours: Predicted, theirs: Predicted, groups: np.ndarray) -> Self:
        """From predictions, for a metric that need not be a mean over the rows."""
        if not len(groups) or np.isnan(scores := [metric(ours), metric(theirs)]).any():
            return cls(ours=np.nan, theirs=np.nan, error=np.inf, rows=0, groups=0)
        subsets, stretch = subsamples(groups)
        gaps = np.array([metric(ours[rows]) - metric(theirs[rows]) for rows in subsets])
        gaps, count = gaps[~np.isnan(gaps)], len(np.unique(groups))
        is_enough = count >= ENOUGH_GROUPS and len(gaps) > 2
        return cls(
            ours=scores[0],
            theirs=scores[1],
            error=float(stretch * gaps.std(ddof=1)) if is_enough else np.inf,
            rows=len(groups),
            groups=count,
            higher_is_better=metric.higher_is_better,
        )

    def with_ranking(
        self, means: np.ndarray, truth: np.ndarray, classes: int, offset: np.ndarray
    ) -> Self:
        """Add the evidence of ranks, against a constant. Both arrays are (rows, outputs).

        A rare class or a heavy tail puts the loss on so few rows that it proves little.
        An exposure orders rows with no skill, so only rows of a like `offset` are ranked together.
        """
        if not self.rows:
            return self
        stratum = np.searchsorted(np.quantile(offset, np.arange(1, STRATA) / STRATA), offset)
        strata = (stratum == number for number in np.unique(stratum))
        correlation = sum(own.mean() * rank_correlation(means[own], truth[own]) for own in strata)
        z_score = correlation * np.sqrt(self.groups)
        scarce = bool(classes and len(truth) - truth.sum(0).max() < ENOUGH_OF_A_CLASS)
        return replace(self, scarce=scarce, ranks_well=bool(z_score > RANKING_STANDARD_ERRORS))

    @property
    def gain(self) -> float:
        return self.ours - self.theirs if self.higher_is_better else self.theirs - self.ours

    @property
    def their_shortfall(self) -> float:
        """How far their score is from a perfect one."""
        return 1 - self.theirs if self.higher_is_better else self.theirs

    @property
    def is_rough(self) -> bool:
        """Whether there is too little to tell a useless model from a good one."""
        return self.rows < ENOUGH_ROWS or self.groups < ENOUGH_GROUPS or self.scarce

    @property
    def standing(self) -> Standing:
        from scipy.stats import norm, t  # Predictions do without this slow import.

        # Few groups estimate their own error badly, so the margin is Student's.
        margin = self.error * t.isf(norm.sf(STANDARD_ERRORS), max(self.groups - 1, 1))
        if self.gain > margin or (self.gain > 0 and self.ranks_well):
            return "better"
        if self.gain < -margin and not self.scarce:
            return "worse"
        return "unknown" if self.is_rough else "level"


def subsamples(groups: np.ndarray) -> tuple[list[np.ndarray], float]:
    """Random subsets of whole groups, and the factor from a score's deviation to its error.

    A score on m of n groups varies around that on all with (n - m) / m times the variance that is
    wanted, so a large table needs only small subsets.
    """
    distinct, group = np.unique(groups, return_inverse=True)
    if (units := len(distinct)) <= 3:
        return [], 0.0
    size, random = (
        max(1, min(units // 2, units * DRAWN_ROWS // len(groups))),
        np.random.default_rng(0),
    )
    subsets = [np.flatnonzero((random.permutation(units) < size)[group]) for _ in range(DRAWS)]
    return subsets, float(np.sqrt(size / (units - size)))


def rank_correlation(means: np.ndarray, truth: np.ndarray) -> float:
    """Spearman's correlation of (rows, outputs) predictions with the truth, over all outputs."""
    from scipy.stats import rankdata

    ours, theirs = (rankdata(values, axis=0) - (len(values) + 1) / 2 for values in (means, truth))
    return float((ours * theirs).sum() / (np.linalg.norm(ours) * np.linalg.norm(theirs) or 1))
