"""A linear head for tables with more columns than rows, where little else can be learned."""

import numpy as np
import torch
from torch import Tensor, nn

from tabgraph.data.rows import Rows

SHRINKAGE = 0.05  # of a row's mean squared length
LOGITS_FOR_CERTAINTY = 6.0


class Ridge(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(inputs, outputs))
        self.register_buffer("bias", torch.zeros(outputs))

    def fit(self, rows: Rows) -> None:
        """Solved twice: the second time, each column counts as much as it did in the first."""
        outputs, target = len(self.bias), rows.target[:, None]
        target = target if outputs == 1 else LOGITS_FOR_CERTAINTY * (target == np.arange(outputs))
        centre, mean = (np.average(a, 0, rows.weight.astype(float)) for a in (rows.numbers, target))
        centred = rows.numbers - centre
        first = solve_ridge(centred, target - mean, rows.weight)
        emphasis = np.linalg.norm(first, axis=1)
        emphasis /= emphasis.max() or 1
        weight = emphasis[:, None] * solve_ridge(centred * emphasis, target - mean, rows.weight)
        self.weight[:], self.bias[:] = (
            torch.from_numpy(weight),
            torch.from_numpy(mean - centre @ weight),
        )

    def forward(self, numbers: Tensor) -> Tensor:
        return numbers @ self.weight + self.bias


def solve_ridge(x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Over the rows, which are fewer than the columns. Both `x` and `y` are centred."""
    products = x @ x.T
    penalty = (SHRINKAGE * products.diagonal().mean() + 1e-9) * weight.mean() / weight
    return x.T @ np.linalg.solve(products + np.diag(penalty), y)
