"""How the target varies with each category, from other rows' labels only.

A free embedding of a rare category memorises its few rows. A rate that leaves the row out cannot.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from tabgraph.data.rows import Rows
from tabgraph.data.task import Task

FOLDS = 8
SMOOTHINGS = (3.0, 30.0)
MOST_OUTPUTS = 16
MOST_ROWS = 2_000_000


class CategoryRates(nn.Module):
    """A training row reads the rates of the other folds: of other groups, or of earlier times."""

    rates: Tensor

    def __init__(self, levels: list[int], task: Task, width: int) -> None:
        super().__init__()
        self.offsets = np.cumsum([0, *levels])[:-1]
        # With two classes, one rate says it all.
        self.measures = {2: 1}.get(task.outputs, task.outputs) * (task.outputs <= MOST_OUTPUTS)
        self.task = task
        size = self.measures * len(SMOOTHINGS)
        self.register_buffer("rates", torch.zeros(sum(levels), size))
        self.weight = nn.Parameter(0.3 * torch.randn(len(levels), size, width))
        self.by_fold, self.time_cuts = torch.empty(0), np.empty(0)

    def count(self, rows: Rows) -> None:
        if not self.rates.numel():
            return
        rows = replace(rows, numbers=rows.numbers[:, :0]).sample(MOST_ROWS)
        if not np.isnan(rows.time).any():
            self.time_cuts = np.quantile(rows.time, np.arange(1, FOLDS) / FOLDS)
        target = self.task.vectors(rows.target)[:, : self.measures]
        exposure = np.exp(rows.offset)[:, None]
        centred = (target - exposure * target.mean(0) / exposure.mean()) / (target.std(0) + 0.1)
        folds, summed = self._folds(rows, rows.time), (np.ones(len(rows)), *centred.T)
        totals = np.zeros((FOLDS, len(self.rates), len(summed)))
        # A column at a time: all at once would take several times the memory of the rows.
        for codes, own in zip(rows.codes.T, np.split(totals, self.offsets[1:], 1), strict=True):
            cells = codes + own.shape[1] * folds
            for slot, values in enumerate(summed):
                own[..., slot].flat = np.bincount(cells, values, FOLDS * own.shape[1])
        others = (totals.cumsum(0) if len(self.time_cuts) else totals.sum(0)) - totals
        self.rates[:], self.by_fold = self._smoothed(totals.sum(0)), self._smoothed(others)

    def forward(self, rows: Rows) -> Tensor:
        """(categories, rows, width)."""
        index = torch.from_numpy(rows.codes + self.offsets).T
        if self.training and len(self.by_fold):
            rates = self.by_fold[torch.from_numpy(self._folds(rows, rows.as_of)), index].to(
                self.rates.device
            )
        else:
            rates = self.rates[index]
        return rates @ self.weight

    def _folds(self, rows: Rows, time: np.ndarray) -> np.ndarray:
        if len(self.time_cuts):
            return np.searchsorted(self.time_cuts, time)
        return (rows.units % FOLDS).astype(np.int64)

    def _smoothed(self, totals: np.ndarray) -> Tensor:
        counts, sums = totals[..., :1], totals[..., 1:]
        rates = [sums / (counts + prior) * np.log(2 * prior) for prior in SMOOTHINGS]
        return torch.from_numpy(np.concatenate(rates, axis=-1)).float()
