"""Weighing the members' heads on held-out rows, which also calibrates the probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.members.base import Member

PRIOR_ROWS = 10.0
TIMED_INDEPENDENCE = 0.1
TOLERANCE = 1e-8  # in the log likelihood of all the rows
LEAST_WEIGHT = 1e-6

type Heads = dict[str, np.ndarray]
"""Each member's (rows, heads, outputs)."""


@dataclass(frozen=True)
class Blend:
    """A weighted sum of the heads' outputs."""

    weights: dict[str, np.ndarray]

    @classmethod
    def fit(cls, task: Task, members: dict[str, Member], heads: Heads, rows: Rows) -> Self:
        priors = [member.prior for member in members.values()]
        stacked, prior = np.hstack([heads[name] for name in members]), np.hstack(priors)
        # Rows that are near in time err alike, so they say less about the next span.
        timed = not np.isnan(rows.time).all()
        weights, _ = fit_weights(
            task,
            stacked,
            rows.target,
            rows.weight,
            prior / prior.sum(),
            offset=rows.offset,
            independence=TIMED_INDEPENDENCE if timed else 1,
        )
        if timed and task.classes:  # One calm span is no reason to be surer than the members are.
            weights = weights / max(weights.sum(), 1)
        parts = np.split(weights, np.cumsum([*map(len, priors)])[:-1])
        return cls(dict(zip(members, parts, strict=True)))

    @property
    def used(self) -> list[str]:
        """The members that a prediction needs."""
        return [name for name, own in self.weights.items() if own.any()] or [*self.weights][:1]

    @property
    def shares(self) -> dict[str, float]:
        """Each member's share of the whole weight."""
        total = sum(own.sum() for own in self.weights.values()) or 1
        return {name: float(own.sum() / total) for name, own in self.weights.items()}

    def __call__(self, heads: Heads, rows: Rows) -> np.ndarray:
        """(rows, outputs), for each row's own exposure."""
        stacked = np.hstack([heads[name] for name in self.used]).astype(float)
        weights = np.hstack([self.weights[name] for name in self.used])
        return np.einsum("rho,h->ro", stacked, weights) + rows.offset[:, None]


@torch.enable_grad()
def fit_weights(
    task: Task,
    heads: np.ndarray,
    targets: np.ndarray,
    row_weights: np.ndarray,
    prior: np.ndarray,
    *,
    offset: np.ndarray | float = 0.0,
    independence: float = 1,
) -> tuple[np.ndarray, float]:
    """Non-negative weights for (rows, heads, outputs), and the mean loss that they give.

    Their sum acts as an inverse temperature. They are pulled toward `prior`, so that a few rows
    cannot move them far.
    """
    from scipy.optimize import minimize  # Predictions do without this slow import.

    if not len(targets):
        return prior, np.nan
    by_head = torch.tensor(heads.transpose(1, 0, 2), dtype=torch.float64).contiguous()
    truth, shift = torch.tensor(targets), torch.tensor(offset)[..., None]
    share = torch.tensor(row_weights).double() / row_weights.sum(dtype=float)

    def shares_of_loss(weights: Tensor) -> Tensor:
        return task.losses(torch.tensordot(weights, by_head, 1) + shift, truth) * share

    def mean_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        given = torch.tensor(weights, requires_grad=True)
        loss = shares_of_loss(given).sum()
        return loss.item(), torch.autograd.grad(loss, given)[0].numpy()

    # Where a few rows make most of the loss, they are all the evidence that there is.
    losses = shares_of_loss(torch.tensor(prior))
    evidence = min(len(targets), 3 * float(losses.sum() ** 2 / (losses.square().sum() + 1e-300)))
    evidence *= independence / (task.dispersion(float(losses.sum())) + 1e-12)

    steepness = 1 + evidence * abs(mean_loss(prior)[1]).max()  # keeps the first step short

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        (loss, gradient), gap = mean_loss(weights), weights - prior
        total = evidence * loss + PRIOR_ROWS * gap @ gap
        return total / steepness, (evidence * gradient + 2 * PRIOR_ROWS * gap) / steepness

    # L-BFGS-B stalls among heads that are nearly alike, whatever its tolerance.
    bounds, options = [(0, None)] * len(prior), {"ftol": TOLERANCE / steepness}
    found = minimize(objective, prior, method="SLSQP", jac=True, bounds=bounds, options=options).x
    weights = np.where(found > LEAST_WEIGHT, found, 0)
    return weights, mean_loss(weights)[0]
