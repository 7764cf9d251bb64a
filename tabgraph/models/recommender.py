"""FISM and NAIS, with or without the learned item graph."""

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from tabgraph.config.recommender import RecommenderSettings


class ItemNetwork(nn.Module):
    def __init__(self, size: int, settings: RecommenderSettings) -> None:
        super().__init__()
        self.sources = nn.Parameter(0.01 * torch.randn(size, settings.width))
        self.targets = nn.Parameter(0.01 * torch.randn(size, settings.width))
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, histories: csr_array) -> Tensor:
        items, starts = torch.tensor(histories.indices), torch.tensor(histories.indptr)
        sums = functional.embedding_bag(items, self.sources, starts[:-1], mode="sum")
        return self.bias + sums / starts.diff().clamp(min=1).sqrt()[:, None] @ self.targets.T

    def loss(self, shown: csr_array, hidden: csr_array) -> Tensor:
        return -self(shown).log_softmax(1)[hidden.nonzero()].sum() / max(hidden.nnz, 1)

    def training_loss(self, histories: csr_array) -> Tensor:
        hidden = histories.copy()
        hidden.data = (torch.rand(histories.nnz) < 0.3).numpy()
        hidden.eliminate_zeros()
        return self.loss(histories > hidden, hidden)
