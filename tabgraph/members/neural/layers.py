"""Layers that both networks use."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tabgraph.data.rows import Rows
from tabgraph.graph.compiled import hot_loop
from tabgraph.runtime.hardware import half_precision

UNKNOWN_RATE = 0.02
FEW_LEVELS = 32
ROWS_FOR_A_KNOT = 100
NOISE_POOL = 2**20
HALF_PRECISION_ROWS = 1_024  # With fewer, converting the weights takes the gain.


class StackedLinear(nn.Module):
    """Independent linear maps, run as one product: (stack, rows, inputs) or (rows, inputs) in."""

    def __init__(self, stack: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        bound = gain / math.sqrt(max(inputs, 1))
        self.weight = nn.Parameter(torch.empty(stack, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(stack, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 3:
            return torch.baddbmm(self.bias.unsqueeze(1), x, self.weight.mT)
        wide = functional.linear(x, self.weight.flatten(0, 1), self.bias.flatten())
        return wide.unflatten(1, self.bias.shape).transpose(0, 1)


class Dropout(nn.Module):
    """Dropout with masks cut from one long mask: on a CPU, drawing them costs more than a layer."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.mask = torch.empty(0)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        if len(self.mask) < x.numel() + NOISE_POOL:
            draws = torch.rand(x.numel() + NOISE_POOL, generator=torch.Generator().manual_seed(0))
            self.mask = ((draws >= self.rate) / (1 - self.rate)).to(x.device)
        start = int(torch.randint(NOISE_POOL, ()))
        return x * self.mask[start : start + x.numel()].view(x.shape)


class Perceptrons(nn.Sequential):
    """An ensemble of MLPs, giving (ensemble, rows, width)."""

    def __init__(self, ensemble: int, inputs: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        drop = Dropout(dropout)
        for size in [inputs] + [width] * (layers - 1):
            self.extend([StackedLinear(ensemble, size, width), nn.ReLU(), drop])

    def forward(self, x: Tensor) -> Tensor:
        with half_precision(self.training and x.shape[-2] >= HALF_PRECISION_ROWS):
            return super().forward(x).float()


class FeatureEmbedding(nn.Module):
    """A vector for each category, and a piecewise-linear curve for each many-valued number.

    A curve is the running sum of learned steps, which keeps it smooth, plus a learned value at
    each knot, which lets one exact value differ from those around it. `pace` is how fast they bend.
    """

    curved: Tensor
    knots: Tensor
    heights: Tensor  # of all curves at their knots, worked out once for all predictions

    def __init__(self, curved: int, knots: int, levels: list[int], width: int, pace: float) -> None:
        super().__init__()
        self.pace = pace
        self.register_buffer("curved", torch.zeros(curved, dtype=torch.long))
        self.register_buffer("knots", torch.zeros(curved, knots))
        self.register_buffer("heights", torch.zeros(curved * knots, width), persistent=False)
        self.steps = nn.Parameter(torch.zeros(curved, knots, width))
        self.spikes = nn.Parameter(torch.zeros(curved, knots, width))
        self.few = _Categories(levels, np.less_equal(levels, FEW_LEVELS), width, 0.5)
        self.many = _Categories(levels, np.greater(levels, FEW_LEVELS), width, 0, True)

    @property
    def categories(self) -> Tensor:
        """The category columns, in the order of their vectors."""
        return torch.cat([self.few.columns, self.many.columns])

    def place_knots(self, knots: dict[int, np.ndarray]) -> None:
        self.curved[:] = torch.tensor(list(knots), dtype=torch.long)
        self.knots.fill_(1e9)  # Unused knots lie beyond any value, so the curve ends flat.
        for row, values in zip(self.knots, knots.values(), strict=True):
            row[: len(values)] = torch.from_numpy(values)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self.heights = self._heights().detach()
        return super().train(mode)

    def _heights(self) -> Tensor:
        used = (self.knots < 1e9).sum(1)[:, None, None]
        curves = self.steps.cumsum(1) * (self.pace / used.sqrt())
        return (curves - curves.mean(1, keepdim=True) + self.pace / 2 * self.spikes).flatten(0, 1)

    def forward(self, rows: Rows) -> Tensor:
        """(curved numbers + categories of few levels + those of many, rows, width)."""
        heights = self._heights() if self.training else self.heights
        knots, codes = self.knots.cpu().numpy(), rows.codes
        around = np.empty((2, len(knots), len(rows)), np.int64)
        along = np.empty((len(knots), len(rows), 1), np.float32)
        _locate(rows.numbers.T[self.curved.cpu().numpy()], knots, around, along)
        low, high = _look_up(heights, around).unbind()
        if self.training:  # Teaches the code that an unseen category will get.
            codes = codes * (torch.rand(codes.shape).numpy() > UNKNOWN_RATE)
        parts = [own(codes) for own in (self.few, self.many) if own.count]
        curved = low.lerp(high, torch.from_numpy(along).to(low.device))
        return torch.cat([curved, *parts]) if parts else curved


@hot_loop
def _locate(values: np.ndarray, knots: np.ndarray, around: np.ndarray, along: np.ndarray) -> None:
    """For (curves, rows) values: the two knots around each, and how far it is from the lower."""
    curves, count = knots.shape
    for curve in range(curves):
        own = knots[curve]
        for row in range(values.shape[1]):
            value, lower, left = values[curve, row], 0, count - 1
            while left > 1:  # A binary search with no branch to mispredict.
                lower += left // 2 * (own[lower + left // 2] < value)
                left -= left // 2
            around[0, curve, row] = curve * count + lower
            around[1, curve, row] = curve * count + lower + 1
            share = (value - own[lower]) / (own[lower + 1] - own[lower])
            along[curve, row, 0] = min(max(share, 0), 1)


class _Categories(nn.Module):
    """One table of vectors for the chosen category columns."""

    columns: Tensor
    offsets: Tensor

    def __init__(
        self, levels: list[int], chosen: np.ndarray, width: int, spread: float, sparse: bool = False
    ) -> None:
        super().__init__()
        self.sparse = sparse  # whether its gradient is
        counts = np.array(levels, int)[chosen]
        self.register_buffer("columns", torch.from_numpy(np.flatnonzero(chosen)))
        self.register_buffer("offsets", torch.from_numpy(np.cumsum(counts) - counts))
        self.count = len(counts)
        self.table = nn.Parameter(spread * torch.randn(counts.sum(), width))

    def forward(self, codes: np.ndarray) -> Tensor:
        columns, offsets = self.columns.cpu().numpy(), self.offsets.cpu().numpy()
        return _look_up(self.table, codes.T[columns] + offsets[:, None], self.sparse)


def _look_up(table: Tensor, places: np.ndarray, sparse: bool = False) -> Tensor:
    index = torch.from_numpy(places)
    if sparse or table.is_cuda or not torch.is_grad_enabled():  # A CPU's dense gradient is slow.
        return functional.embedding(index.to(table.device), table, sparse=sparse)
    return table.index_select(0, index.flatten()).view(*index.shape, table.shape[1])


def choose_knots(sample: np.ndarray, eligible: np.ndarray) -> dict[int, np.ndarray]:
    """Knots for each eligible number with over two values, as many as the rows can support."""
    count = int(np.clip(len(sample) // ROWS_FOR_A_KNOT, 4, 128))
    if sample.shape[1] > len(sample) // 4:
        return {}
    knots = {}
    shares = np.linspace(0, 1, count // 2 + 1)
    for feature, column in enumerate(np.sort(np.ascontiguousarray(sample.T))):
        distinct = column[np.append(True, np.diff(column) > 0)]
        if len(distinct) > count:
            # Quantiles of the distinct values too: one common value would take all the others.
            picks = [v[(shares * (len(v) - 1)).round().astype(int)] for v in (column, distinct)]
            distinct = np.union1d(*picks)
        if len(distinct) > 2 and eligible[feature]:
            knots[feature] = distinct
    return knots
