"""Weighing the networks' heads on validation rows, which also calibrates the probabilities."""

import numpy as np
from scipy.special import log_softmax

from tabgraph.data.rows import Rows

PRIOR_ROWS = 10.0


def combine(heads: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(rows, outputs) standardised values, or probabilities, from (rows, heads, outputs)."""
    pooled = np.einsum("rho,h->ro", heads.astype(float), weights)
    return pooled if pooled.shape[1] == 1 else np.exp(log_softmax(pooled, axis=1))


def fit_blend(heads: np.ndarray, rows: Rows, trust: np.ndarray) -> tuple[np.ndarray, float]:
    """Non-negative weights of values or of log-probabilities, and the mean loss that they give.

    Their sum acts as an inverse temperature. They are pulled toward `trust`, so that a few
    validation rows cannot move them far.
    """
    from scipy.optimize import minimize  # Predictions do without this slow import.

    if not len(rows):
        return trust, np.nan
    heads, share = heads.astype(float), rows.weight / rows.weight.sum(dtype=float)
    classes = heads.shape[2]
    truth = rows.target[:, None] if classes == 1 else rows.target[:, None] == np.arange(classes)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        outputs = combine(heads, weights)
        errors = outputs - truth
        losses = errors[:, 0] ** 2 / 2 if classes == 1 else -np.log(outputs[truth] + 1e-300)
        return share @ losses, np.einsum("ro,rho->h", errors * share[:, None], heads)

    # A squared error counts in units of its variance, as a log-likelihood does.
    pull = PRIOR_ROWS / len(rows) * (2 * loss_and_gradient(trust)[0] if classes == 1 else 1)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = loss_and_gradient(weights)
        gap = weights - trust
        return (loss + pull * gap @ gap) * len(rows), (gradient + 2 * pull * gap) * len(rows)

    weights = minimize(objective, trust, jac=True, bounds=[(0, None)] * len(trust)).x
    return weights, float(loss_and_gradient(weights)[0] * (2 if classes == 1 else 1))


def chosen_classes(probabilities: np.ndarray, threshold: float | None) -> np.ndarray:
    if threshold is None:
        return probabilities.argmax(1)
    return (probabilities[:, 1] > threshold).astype(int)


def choose_threshold(probabilities: np.ndarray, rows: Rows, metric: str) -> float:
    """The cut on the second class's probability that is best for the metric."""
    order = np.argsort(-probabilities)
    ranked, weight, positive = probabilities[order], rows.weight[order], rows.target[order] == 1
    if positive.all() or not positive.any():
        return 0.5
    hits, alarms = (
        np.cumsum(weight * positive, dtype=float),
        np.cumsum(weight * ~positive, dtype=float),
    )
    merit = {
        "f1": hits / (hits + alarms + hits[-1]),
        "balanced_accuracy": hits / hits[-1] - alarms / alarms[-1],
        "accuracy": hits - alarms,
    }[metric]
    following = np.append(ranked[1:], 0)
    best = np.where(ranked > following, merit, -np.inf).argmax()
    return float((ranked[best] + following[best]) / 2)
