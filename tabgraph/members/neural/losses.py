"""The losses of both papers."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def supervised_contrastive_loss(hidden: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Pull rows of one class together on the unit sphere; the mean over rows with a classmate."""
    unit = functional.normalize(hidden, dim=1)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    log_shares = (unit @ unit.T / temperature).masked_fill(itself, -1e9).log_softmax(1)
    classmates = (labels[:, None] == labels) & ~itself
    counts = classmates.sum(1)
    losses = -(log_shares * classmates).sum(1) / counts.clamp(min=1)
    return losses.sum() / (counts > 0).sum().clamp(min=1)


def reinforce_loss(adjacency: Tensor, links: Tensor, advantage: Tensor) -> Tensor:
    """`-Σ (R - R_avg) log A_ij` over the (columns, s) drawn links, before λ1."""
    return -advantage * adjacency.gather(1, links).clamp(min=1e-12).log().sum()


class Reinforce(nn.Module):
    """REINFORCE as published: one reward, `1 / task loss`, with its running mean as baseline."""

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


def link_reward_loss(adjacency: Tensor, rewards: Tensor) -> Tensor:
    """The expectation of REINFORCE with a reward for each link, normalised by row, before λ1."""
    shares = rewards / rewards.sum(1, keepdim=True).clamp(min=1e-12)
    return -(shares * adjacency.clamp(min=1e-12).log()).sum(1).mean()


def sparsity_loss(adjacency: Tensor, sharpen: float, spread: float) -> Tensor:
    """`-(λ2/m) Σi log Σj Aij² + (λ3/m) ‖A‖²`, least when a row has λ3/λ2 effective links."""
    squares = adjacency.square().sum(1)
    return (spread * squares - sharpen * squares.log()).mean()
