"""REINFORCE as Table2Graph was published: one reward for all the links drawn in a step."""

import torch
from torch import Tensor, nn

from tabgraph.members.neural.losses import reinforce_loss


class Reinforce(nn.Module):
    """The reward is `1 / task loss`, and its running mean is the baseline."""

    baseline: Tensor

    def __init__(self, samples: int) -> None:
        super().__init__()
        self.samples = samples
        self.register_buffer("baseline", torch.tensor(torch.nan))

    def forward(self, adjacency: Tensor, task_loss: Tensor) -> Tensor:
        reward = 1 / task_loss.detach().clamp(min=1e-3)
        baseline = torch.where(self.baseline.isnan(), reward, self.baseline)
        self.baseline = baseline.lerp(reward, 0.1)
        links = adjacency.detach().multinomial(self.samples, replacement=True)
        return reinforce_loss(adjacency, links, reward - baseline)
