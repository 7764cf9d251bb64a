"""What a row's prediction says about its own error, and the smooth terms that are made of that."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import torch

from tabgraph.data.task import Task
from tabgraph.members.base import Batch
from tabgraph.members.blend import Blend, Heads
from tabgraph.model.neighbours import neighbour_labels

LEVEL, DISAGREEMENT, SIGNED = 0, 2, 2  # columns of the evidence; those from SIGNED on are sizes
PIECES = 3
MOST_NUMBERS, MOST_CATEGORIES = 24, 40
LEVEL_PENALTY, FEATURE_PENALTY = 0.1, 5.0  # against that of another term of the evidence


def _pooled(task: Task, heads: Heads) -> Heads:
    """Average each member's (parts, rows, heads, outputs) as its bag does."""
    return {
        name: own[0] if len(own) == 1 else task.pool(torch.from_numpy(own)).numpy()
        for name, own in heads.items()
    }


def evidence(task: Task, blend: Blend, heads: Heads, batch: Batch) -> np.ndarray:
    """(rows, kinds): the level, the exposure, the heads' disagreement, and the neighbours' say.

    Each member's `heads` are (parts, rows, heads, outputs). A held-out row has one part's heads, so
    a new row's disagreement is taken in each part, and not between their calmer averages.
    """
    rows, links, *_ = batch
    outputs = blend(_pooled(task, heads), rows)
    means, weights = task.means(outputs), np.hstack([blend.weights[name] for name in blend.used])
    disagreements = []
    for part in range(max(len(heads[name]) for name in blend.used)):
        own = {name: heads[name][part % len(heads[name])] for name in blend.used}
        each = task.means(np.hstack([*own.values()]) + rows.offset[:, None, None])[..., 0]
        squares = np.square(each - task.means(blend(own, rows)))
        disagreements.append(np.sqrt(squares @ (weights / (weights.sum() or 1) + 1 / len(weights))))
    found = [outputs[:, 0], rows.offset, np.mean(disagreements, 0)]
    if links:
        theirs, shares = neighbour_labels(batch)
        gaps = np.where(shares > 0, theirs - means, 0)
        lean = (shares * gaps).sum(1)
        distances = np.where(np.isfinite(links.distances), links.distances, 0)
        found += [
            (shares * abs(gaps - lean[:, None])).sum(1),
            (shares * gaps.clip(0)).sum(1),
            (shares * -gaps.clip(None, 0)).sum(1),
            lean.clip(0),
            -lean.clip(None, 0),
            abs(gaps[:, 0]),
            distances[:, 0],
            distances.mean(1, dtype=float),
        ]
    return np.column_stack(found)


@dataclass(frozen=True)
class Terms:
    """Piecewise linear terms of the evidence and of some features."""

    floors: np.ndarray  # under each size, so that its logarithm is finite
    numbers: np.ndarray  # the encoded numbers that are used
    ramps: np.ndarray  # (terms, 4): an input, the range that it is clipped to, and its scale
    categories: np.ndarray  # (terms, 2): a column and a code
    centres: np.ndarray
    widest: np.ndarray  # the greatest disagreement that was seen

    @classmethod
    def fit(
        cls, found: np.ndarray, numbers: np.ndarray, codes: np.ndarray, *, log_link: bool
    ) -> Self:
        floors = 0.05 * found[:, SIGNED:].mean(0) + 1e-9
        logged = _logged(found, floors)
        strength = np.square(_unit(numbers).T @ _unit(logged[:, [LEVEL, DISAGREEMENT]])).sum(1)
        used = np.argsort(-strength, kind="stable")[:MOST_NUMBERS]
        ramps = []
        for place, values in enumerate(np.hstack([logged, numbers[:, used]]).T):
            pieces = PIECES * (2 if place == LEVEL else 1)
            knots = np.unique(np.quantile(values, np.linspace(0.005, 0.995, pieces + 1)))
            if np.ptp(knots) > 1e-6:
                # A count's spread follows its level however far a new exposure takes that.
                ends = (-np.inf, np.inf) if log_link and place == LEVEL else knots[[0, -1]]
                ramps += [(place, *ends, values.std())]
                ramps += [(place, low, high, high - low) for low, high in pairwise(knots)]
        counted = sorted(
            (-count * (len(codes) - count), column, code)
            for column, own in enumerate(codes.T)
            for code, count in zip(*np.unique(own, return_counts=True), strict=True)
        )
        categories = np.array(counted[:MOST_CATEGORIES], int).reshape(-1, 3)[:, 1:]
        widest = found[:, DISAGREEMENT].max(keepdims=True) + floors[0]
        terms = cls(floors, used, np.reshape(ramps, (-1, 4)), categories, np.zeros(1), widest)
        return replace(terms, centres=np.append(0, terms(found, numbers, codes).mean(0)[1:]))

    def __call__(self, found: np.ndarray, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """(rows, terms), of which the first is a constant."""
        inputs = np.hstack([_logged(found, self.floors), numbers[:, self.numbers]])
        place, low, high, scale = self.ramps.T
        ramps = inputs[:, place.astype(int)].clip(low, high) / scale
        flags = codes[:, self.categories[:, 0]] == self.categories[:, 1]
        return np.column_stack([np.ones(len(found)), ramps, flags]) - self.centres

    @property
    def penalties(self) -> np.ndarray:
        """How hard each term's coefficient is pulled to zero."""
        ramps = np.where(self.ramps[:, 0] < SIGNED + len(self.floors), 1, FEATURE_PENALTY)
        ramps[:1] = np.where(self.ramps[:1, 0] == LEVEL, LEVEL_PENALTY, ramps[:1])
        return np.concatenate([[1e-6], ramps, np.full(len(self.categories), FEATURE_PENALTY)])

    def stretch(self, found: np.ndarray) -> np.ndarray:
        """A factor on the spread, for rows on which the heads disagree more than they ever did."""
        return np.maximum(found[:, DISAGREEMENT] / self.widest, 1)


def _logged(found: np.ndarray, floors: np.ndarray) -> np.ndarray:
    return np.hstack([found[:, :SIGNED], np.log(found[:, SIGNED:] + floors)])


def _unit(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / (values.std(0) + 1e-9)
