"""Kernel regression on the whole matrix of the rows' similarities, for smooth tables."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tabgraph.config import Settings
from tabgraph.data.dataset import Fold
from tabgraph.data.rows import Rows, spans, subset
from tabgraph.data.task import Task
from tabgraph.errors import InputError
from tabgraph.files import load_arrays, save_arrays
from tabgraph.graph.metric import Metric
from tabgraph.members.base import Batch, Member, Training
from tabgraph.runtime.optimiser import AdamW

AUTO_ROWS, MOST_ROWS = 8_000, 10_000  # Solving takes their cube, and memory their square.
AUTO_COLUMNS = 128
STEPS, BATCH = 70, 400
QUANTILES = 64
SHORT_RANGE = 5.0  # how much sooner the second term fades
FLOOR = 0.02  # under a class's share, which least squares can take below zero


@dataclass(frozen=True)
class Kernel(Member):
    """A Gaussian process's mean: Matérn 3/2 plus a short-range term, over values and ranks.

    It has one length for each feature, from the marginal likelihood. It holds the model's stored
    rows, so it is solved afresh whenever those change.
    """

    title = "Kernel regression"
    uses_graph = True  # not its edges, but only a model with a graph stores rows
    time_share = 0.5

    task: Task
    levels: np.ndarray
    quantiles: np.ndarray  # (numbers, QUANTILES)
    log_scales: np.ndarray  # of each feature, then of the two terms and the noise
    points: np.ndarray
    coefficients: np.ndarray
    mean: np.ndarray

    @classmethod
    def joins(cls, fold: Fold, settings: Settings) -> bool:
        rows = (
            AUTO_ROWS // 2 if fold.encoder.task.classes else AUTO_ROWS
        )  # It adds less to classes.
        small = len(fold.train) <= rows and len(fold.encoder.used_columns) <= AUTO_COLUMNS
        return (
            settings.model == "auto"
            and settings.preset != "paper"
            and small
            and settings.graph.k > 0
        )

    @classmethod
    def fit(cls, training: Training) -> Self:
        if not training.graph:
            raise InputError("Kernel regression needs the stored rows: set graph.k to 1 or more.")
        encoder, rows = training.fold.encoder, training.fold.train.sample(MOST_ROWS)
        quantiles = np.quantile(rows.numbers, np.linspace(0, 1, QUANTILES), axis=0).T
        nothing = np.empty(0)
        unfitted = cls(encoder.task, encoder.vocabulary.levels, quantiles, *[nothing] * 4)
        log_scales = unfitted._learned_scales(rows, training)
        return replace(unfitted, log_scales=log_scales).with_rows(rows)

    @classmethod
    def merged(cls, parts: list[Self], rows: Rows) -> Self:
        """One solution on all the rows is better than a bag, and smaller."""
        log_scales = np.mean([part.log_scales for part in parts], 0)
        return replace(parts[0], log_scales=log_scales).with_rows(rows)

    def refit(self, training: Training, fresh: np.ndarray) -> Self:
        return self.with_rows(training.fold.train)

    def with_rows(self, rows: Rows) -> Self:
        rows = rows.sample(MOST_ROWS).rates
        scales, points = torch.tensor(self.log_scales).exp(), self._scaled(rows)
        truth, weight = self.task.vectors(rows.target), rows.weight / rows.weight.mean()
        mean, matrix = np.average(truth, 0, weight), torch.empty(len(rows), len(rows))
        for span in spans(len(rows), 256):
            matrix[span] = _similarities(points[span], points, scales)
        noise = _noise(scales) / torch.from_numpy(weight)
        matrix.diagonal().add_(noise)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        if failed:  # Rounding has outweighed the noise.
            matrix.diagonal().add_(0.01 * matrix.diagonal())
            factor = torch.linalg.cholesky(matrix)
        coefficients = torch.cholesky_solve(torch.tensor(truth - mean).float(), factor)
        return replace(
            self, points=points.float().numpy(), coefficients=coefficients.numpy(), mean=mean
        )

    def predict(self, batch: Batch) -> np.ndarray:
        scales, points = torch.tensor(self.log_scales).exp(), self._scaled(batch.rows)
        stored, coefficients = self._in_double
        means = torch.cat(
            [
                _similarities(points[span], stored, scales) @ coefficients
                for span in spans(len(points), 64)
            ]
        ) + torch.from_numpy(self.mean)
        means = means.clamp(0, 1) if self.task.classes else means
        return self.task.link(means, FLOOR)[:, None].numpy()

    @cached_property
    def _in_double(self) -> list[Tensor]:
        return [torch.from_numpy(array).double() for array in (self.points, self.coefficients)]

    @cached_property
    def _metric(self) -> Metric:
        return Metric.plain(len(self.quantiles), self.levels)

    def save(self, folder: Path) -> None:
        save_arrays(folder, {own.name: getattr(self, own.name) for own in fields(self)[1:]})

    @classmethod
    def load(cls, folder: Path, task: Task) -> Self:
        return cls(task, **load_arrays(folder))

    def _coordinates(self, rows: Rows) -> tuple[Tensor, np.ndarray]:
        """(rows, dimensions) ranks, values and categories, and the feature that each belongs to."""
        metric, grid = self._metric, np.linspace(-1.7, 1.7, QUANTILES)
        ranks = [
            np.interp(v, known, grid)
            for v, known in zip(rows.numbers.T, self.quantiles, strict=True)
        ]
        plain = metric(rows)[:, : len(metric.features)]
        features = np.append(np.arange(len(ranks)), len(ranks) + metric.features)
        return torch.from_numpy(np.column_stack([*ranks, plain]).astype(np.float32)), features

    def _scaled(self, rows: Rows) -> Tensor:
        """In double precision, but rounded as the stored points are."""
        coordinates, features = self._coordinates(rows)
        return (coordinates * torch.tensor(self.log_scales[features]).exp()).float().double()

    def _learned_scales(self, rows: Rows, training: Training) -> np.ndarray:
        """Adam on the marginal likelihood of small batches."""
        coordinates, features = self._coordinates(rows)
        truth = torch.tensor(self.task.vectors(rows.target)).float()
        truth = (truth - truth.mean(0)) / (truth.var(0, correction=0).mean().sqrt() + 1e-9)
        count = 2 * len(self.quantiles) + len(self.levels)
        start = [-0.5 * np.log(max(count, 1)) - 0.5] * count + [0.0, -2.0, -1.5]
        log_scales = torch.tensor(start, dtype=torch.float32, requires_grad=True)
        optimiser, deadline = AdamW([log_scales]), monotonic() + training.seconds / 2
        for step in range(STEPS):
            if monotonic() > deadline:
                break
            batch, scales = subset(np.arange(len(rows)), BATCH, step), log_scales.exp()
            points = coordinates[batch] * scales[features]
            matrix = _similarities(points, points, scales) + _noise(scales) * torch.eye(len(batch))
            with torch.no_grad():  # The gradient in the matrix has a closed form.
                inverse = torch.linalg.inv(matrix)
                solved = inverse @ truth[batch]
                gradient = inverse - solved @ solved.T / truth.shape[1]
            optimiser.step((matrix * gradient).sum(), 0.15 * min(1, 2 * (1 - step / STEPS)))
        return log_scales.detach().double().numpy()


def _similarities(points: Tensor, others: Tensor, scales: Tensor) -> Tensor:
    squares = torch.addmm(others.square().sum(1), points, others.T, alpha=-2)
    distances = (squares + points.square().sum(1, keepdim=True)).clamp(min=1e-8).sqrt()
    # Both terms are Matérn's: one with a corner at zero would turn rounding into noise.
    near = SHORT_RANGE * distances
    return (
        scales[-3] * (1 + distances) * (-distances).exp() + scales[-2] * (1 + near) * (-near).exp()
    )


def _noise(scales: Tensor) -> Tensor:
    return scales[-1] + 2e-4 * scales[-3]
