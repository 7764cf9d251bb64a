"""The space in which rows are compared: one learned weight for each feature."""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from tabgraph.data.rows import Rows, subset
from tabgraph.data.task import Task
from tabgraph.graph.compiled import hot_loop
from tabgraph.graph.origins import Origins, may_see
from tabgraph.graph.search.index import Index
from tabgraph.runtime.optimiser import AdamW

ONE_HOT_LEVELS = 17
RANDOM_DIMENSIONS = 4
SHARPNESS = 3.0
RARE = 0.02
VOTE_FLOOR = 1e-3
LARGE_TABLE = 20_000


@dataclass(frozen=True)
class Metric:
    """No coordinate of a row comes from its own label."""

    levels: np.ndarray  # of each category column
    places: np.ndarray  # (all levels, 17) where each category lies
    weights: np.ndarray  # of each number, then of each category column; 0 leaves it out

    @classmethod
    def plain(cls, numbers: int, levels: np.ndarray) -> Self:
        """Few categories lie on the axes, and many at random points about as far apart."""
        places = [np.empty((0, ONE_HOT_LEVELS))]
        for count in levels:
            if count <= ONE_HOT_LEVELS:
                places.append(np.eye(count, ONE_HOT_LEVELS, -1))
            else:
                points = np.random.default_rng(count).normal(size=(count, ONE_HOT_LEVELS))
                points[0] = 0
                places.append(points / np.sqrt(RANDOM_DIMENSIONS))
        weights = np.ones(numbers + len(levels), np.float32)
        return cls(levels, np.concatenate(places).astype(np.float32), weights)

    @property
    def widths(self) -> np.ndarray:
        """How many coordinates each category column has."""
        widths = np.where(self.levels <= ONE_HOT_LEVELS, self.levels - 1, RANDOM_DIMENSIONS)
        return widths * (self.weights[len(self.weights) - len(widths) :] > 0)

    @property
    def features(self) -> np.ndarray:
        """The feature that each coordinate belongs to."""
        numbers = self.weights[: len(self.weights) - len(self.levels)] > 0
        return np.repeat(np.arange(len(self.weights)), np.append(numbers, self.widths))

    def __call__(self, rows: Rows) -> np.ndarray:
        """(rows, dimensions) coordinates."""
        features, numbers = self.features, rows.numbers
        weights, count = self.weights[features], np.searchsorted(features, numbers.shape[1])
        if count < numbers.shape[1]:
            numbers = numbers.take(features[:count], axis=1)
        points = np.zeros((len(rows), max(len(weights), 1)), np.float32)
        np.multiply(numbers, weights[:count], out=points[:, :count])
        starts = np.cumsum(self.levels) - self.levels
        _place(rows.codes + starts, self.places, self.widths, weights, points)
        return points

    def narrowed(self, rows: Rows, dimensions: int) -> Self:
        """With at most so many dimensions: those of the features that set rows apart the most."""
        if len(features := self.features) <= dimensions:
            return self
        widths = np.bincount(features, minlength=len(self.weights))
        spread = np.bincount(features, self(rows).var(0), len(widths)) / widths.clip(1)
        order, weights = np.argsort(-spread, kind="stable"), self.weights.copy()
        weights[order[np.cumsum(widths[order]) > dimensions]] = 0
        return replace(self, weights=weights)


@hot_loop
def _place(
    levels: np.ndarray, places: np.ndarray, widths: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Write the weighted places of (rows, columns) levels, as the rows' last coordinates."""
    for row in range(len(levels)):
        end = len(weights)
        for column in range(len(widths) - 1, -1, -1):
            end -= widths[column]
            place = places[levels[row, column]]
            for axis in range(widths[column]):
                out[row, end + axis] = place[axis] * weights[end + axis]


def learn_metric(
    plain: Metric,
    rows: Rows,
    task: Task,
    seed: int,
    deadline: float = np.inf,
    *,
    blocks: np.ndarray | None = None,
) -> Metric:
    """Neighbourhood components analysis: weigh features so that near rows predict each other.

    First against random rows; on a large table then against each row's true nearest rows,
    whose differences are far finer than those between random ones. `blocks` gives, for each
    number, the one whose weight it shares.
    """
    if len(rows) < 3 or not len(plain.weights):
        return plain
    random = np.random.default_rng(seed)
    points, target = torch.from_numpy(plain(rows)), torch.from_numpy(rows.target)
    origins = Origins.of_rows(rows)
    is_restricted = origins.is_restricted
    shared = np.arange(len(plain.weights))
    if blocks is not None:
        shared[: len(blocks)] = blocks
    features = torch.from_numpy(shared[plain.features])
    start = np.log(2 / np.sqrt(len(plain.weights)))
    log_weights = torch.full((len(plain.weights),), start, requires_grad=True)
    optimiser = AdamW([log_weights])
    pool = _with_rare_classes_repeated(rows.target, task.classes)

    def step(squares: torch.Tensor, queries: np.ndarray, others: np.ndarray, rate: float) -> None:
        visible = (others >= 0) & (others != queries[:, None])
        if is_restricted:
            group, when = origins.group[queries, None], origins.as_of[queries, None]
            visible &= may_see(group, when, origins.group[others], origins.time[others])
        hidden = torch.from_numpy(np.float32(-1e4) * ~visible)
        logits = hidden.add(squares.clamp(min=1e-6).sqrt(), alpha=-SHARPNESS)
        share, theirs = logits.softmax(1), torch.from_numpy(task.vectors(rows.target[others]))
        vote = (share[:, None] @ theirs)[:, 0] if len(others) > 1 else share @ theirs[0]
        losses = task.losses(task.link(vote, VOTE_FLOOR), target[queries])
        optimiser.step((losses * torch.from_numpy(visible.any(1))).mean(), rate)

    for _ in range(150 if len(rows) > 200 else 30):
        if time.monotonic() > deadline:
            break
        queries, others = (
            random.permutation(subset(pool, size, int(random.integers(2**32))))
            for size in (128, 1_536)
        )
        scales, left, right = (2 * log_weights).exp()[features], points[queries], points[others]
        squares = torch.addmm(right.square() @ scales, left * scales, right.T, alpha=-2)
        step(squares + (left.square() @ scales)[:, None], queries, others[None], 0.05)

    if len(rows) > LARGE_TABLE and time.monotonic() < deadline:
        chosen = random.choice(pool, LARGE_TABLE)
        scaled = (points * log_weights.exp()[features]).detach().numpy()
        with tempfile.TemporaryDirectory(prefix="tabgraph-") as folder:
            index = Index.build(
                Path(folder, "index"), [scaled], origins, k=64, recall=None, seed=seed
            )
            nearest = index.search_in_parallel(scaled[chosen], origins.take(chosen), 64, 10_000).ids
        for rate in np.linspace(0.08, 0, 300):
            if time.monotonic() > deadline:
                break
            batch = random.integers(len(chosen), size=256)
            gaps = points.numpy().take(nearest[batch], axis=0) - points.numpy()[chosen[batch], None]
            squares = torch.from_numpy(gaps).square_() @ (2 * log_weights).exp()[features]
            step(squares, chosen[batch], nearest[batch], float(rate))
    return replace(plain, weights=log_weights.detach().exp().numpy()[shared])


def _with_rare_classes_repeated(target: np.ndarray, classes: int) -> np.ndarray:
    """Row positions to draw from, such that every batch has some of a rare class."""
    if not classes:
        return np.arange(len(target))
    share = np.bincount(target.astype(int))[target.astype(int)] / len(target)
    return np.repeat(np.arange(len(target)), np.ceil(min(RARE, 0.2 / classes) / share).astype(int))
