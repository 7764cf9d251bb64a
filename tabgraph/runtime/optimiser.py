"""The optimiser of every gradient descent here."""

import math
from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from tabgraph.runtime.team import ALONE, Team

type Ridges = Mapping[Tensor, Tensor]


class AdamW:
    """torch's fused AdamW. Its own class imports the compiler, and adds a tenth to a small step."""

    def __init__(self, weights: Iterable[Tensor], decay: float = 0) -> None:
        self.weights, self.decay = [w for w in weights if w.requires_grad and w.numel()], decay
        self.state = [
            [torch.zeros_like(w), torch.zeros_like(w), w.new_zeros(())] for w in self.weights
        ]

    def step(
        self,
        loss: Tensor,
        rate: float,
        team: Team = ALONE,
        ridges: Ridges | None = None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> float:
        """Move the weights that the loss depends on, if the team's mean loss is finite.

        A weight with a sparse gradient is in `ridges`. The loss gains that times its squared size.
        `meanwhile` runs while a GPU works out the gradients, or the team exchanges them.
        """
        gradients = torch.autograd.grad(loss, self.weights, allow_unused=True)
        used = (
            (weight, gradient, *state)
            for weight, gradient, state in zip(self.weights, gradients, self.state, strict=True)
            if gradient is not None
        )
        weights, given, means, squares, counts = map(list, zip(*used, strict=True))
        ridges = ridges or {}
        loss, *shared = team.average([loss.detach().float(), *given, *ridges.values()], meanwhile)
        if not math.isfinite(value := loss.item()):
            return value
        strengths = dict(zip(ridges, shared[len(given) :], strict=True))
        with torch.no_grad():
            given = [
                _with_ridge(own, weight, strengths[weight]) if own.is_sparse else own.contiguous()
                for weight, own in zip(weights, shared, strict=False)
            ]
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
        return value

    def state_dict(self) -> list[list[Tensor]]:
        return self.state

    def load_state_dict(self, state: list[list[Tensor]]) -> None:
        self.state = [[part.to(self.weights[0].device) for part in own] for own in state]


def _with_ridge(sparse: Tensor, weight: Tensor, strength: Tensor) -> Tensor:
    return (2 * strength * weight).index_add_(0, sparse._indices()[0], sparse._values())
