"""Giving up a network that a blend would give next to no weight."""

from dataclasses import dataclass, field

import numpy as np

HOPELESS = 3.0  # times the rival's loss


@dataclass
class Race:
    """A network against the validation losses of a rival that has finished."""

    rival: tuple[float, ...]
    is_lost: bool = False
    rounds: list[tuple[float, float]] = field(default_factory=list)

    def gives_up(self, loss: float, done: float) -> bool:
        """Whether it is far behind at this share of the training, and set to end far behind."""
        self.rounds.append((loss, done))
        if self.rival and len(self.rounds) > 1:
            theirs = np.interp(done, np.linspace(0, 1, len(self.rival) + 1)[1:], self.rival)
            is_behind = loss > HOPELESS * theirs > 0
            self.is_lost = bool(is_behind and self._last_loss() > HOPELESS * min(self.rival))
        return self.is_lost

    def _last_loss(self) -> float:
        """By the power law through the latest two rounds, so that a slow starter stays in."""
        (before, then), (loss, done) = self.rounds[-2:]
        return float(loss * (loss / before) ** (np.log(1 / done) / np.log(done / then)))
