"""FISM and NAIS: an item's score is its similarity to the items of a history, added up."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

ATTENTION_UNITS = 4
SMOOTHING = 0.5  # FISM's α and NAIS's β


@dataclass(frozen=True)
class Histories:
    """The pairs of a batch of users, in the order of the users."""

    users: Tensor
    items: Tensor
    count: int

    @classmethod
    def of(cls, matrix: csr_array, device: torch.device) -> Self:
        users, items = torch.tensor(np.stack(matrix.nonzero()), dtype=torch.long, device=device)
        return cls(users, items, matrix.shape[0])

    def __getitem__(self, kept: Tensor) -> Self:
        return type(self)(self.users[kept], self.items[kept], self.count)

    @property
    def lengths(self) -> Tensor:
        return self.users.bincount(minlength=self.count)

    def sums(self, values: Tensor, rows: Tensor) -> Tensor:
        """(users, width) sums over each history, where `rows` gives each pair's row of `values`."""
        lengths = self.lengths
        return functional.embedding_bag(rows, values, lengths.cumsum(0) - lengths, mode="sum")


class Fism(nn.Module):
    """Kabbur et al., 2013: `b_i + n^-α Σj p_j·q_i` over the n items j of a history."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.sources = nn.Parameter(0.01 * torch.randn(size, width))
        self.targets = nn.Parameter(0.01 * torch.randn(size, width))
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, histories: Histories, items: Tensor | slice) -> Tensor:
        """(users, items) scores."""
        return self.similarities(histories, rows(self.targets, items)) + self.bias[items]

    def similarities(self, histories: Histories, targets: Tensor) -> Tensor:
        scales = histories.lengths.clamp(min=1)[:, None] ** -SMOOTHING
        return scales * histories.sums(self.sources, histories.items) @ targets.T


class Nais(Fism):
    """He et al., 2018: FISM in which item i gives j the weight `exp f_ij / (Σj exp f_ij)^β`.

    The attention is `f_ij = logsumexp(W·[p_j, q_i])`. With that in place of the paper's ReLU
    layer, `exp f` is a sum of products, so a history is added up once and not once for each item.
    """

    def __init__(self, size: int, width: int) -> None:
        super().__init__(size, width)
        self.keys = nn.Parameter(0.3 * torch.randn(width, ATTENTION_UNITS))
        self.queries = nn.Parameter(0.3 * torch.randn(width, ATTENTION_UNITS))

    def similarities(self, histories: Histories, targets: Tensor) -> Tensor:
        present, places = histories.items.unique(return_inverse=True)
        sources = rows(self.sources, present)
        keys, queries = _positive(sources @ self.keys), _positive(targets @ self.queries)
        weighted = histories.sums(_outer(keys, sources), places) @ _outer(queries, targets).T
        totals = histories.sums(keys, places) @ queries.T
        return weighted * totals.clamp(min=1e-12) ** -SMOOTHING


def rows(table: Tensor, which: Tensor | slice) -> Tensor:
    """`table[which]`, with a faster backward pass."""
    return table[which] if isinstance(which, slice) else table.index_select(0, which)


def _positive(units: Tensor) -> Tensor:
    """Scaled so that NAIS starts out as FISM."""
    return units.clamp(-10, 10).exp() / ATTENTION_UNITS**0.5


def _outer(first: Tensor, second: Tensor) -> Tensor:
    return (first[:, :, None] * second[:, None]).flatten(1)
