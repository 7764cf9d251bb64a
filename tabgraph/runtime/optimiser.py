"""The optimiser of every gradient descent here."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """torch's fused AdamW. Its own class imports the compiler, and adds a tenth to a small step."""

    def __init__(self, weights: Iterable[Tensor], decay: float = 0) -> None:
        self.weights, self.decay = [w for w in weights if w.requires_grad and w.numel()], decay
        self.state = [
            [torch.zeros_like(w), torch.zeros_like(w), w.new_zeros(())] for w in self.weights
        ]

    def step(self, loss: Tensor, rate: float) -> None:
        """Move the weights that the loss depends on."""
        gradients = torch.autograd.grad(loss, self.weights, allow_unused=True)
        used = (
            (weight, gradient.contiguous(), *state)
            for weight, gradient, state in zip(self.weights, gradients, self.state, strict=True)
            if gradient is not None
        )
        weights, given, means, squares, counts = map(list, zip(*used, strict=True))
        with torch.no_grad():
            adamw(
                *(weights, given, means, squares, [], counts),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=self.decay,
                eps=1e-8,
                maximize=False,
            )

    def state_dict(self) -> list[list[Tensor]]:
        return self.state

    def load_state_dict(self, state: list[list[Tensor]]) -> None:
        self.state = [[part.to(self.weights[0].device) for part in own] for own in state]
