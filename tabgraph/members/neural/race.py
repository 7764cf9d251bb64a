"""Giving up a network that a blend would give next to no weight."""

from dataclasses import dataclass

import numpy as np

HOPELESS = 3.0  # times the rival's loss


@dataclass
class Race:
    """A network against the validation losses of a rival, at the same share of their training."""

    rival: tuple[float, ...]
    is_lost: bool = False

    def gives_up(self, loss: float, done: float) -> bool:
        if self.rival:
            shares = np.linspace(0, 1, len(self.rival) + 1)[1:]
            self.is_lost = bool(loss > HOPELESS * np.interp(done, shares, self.rival) > 0)
        return self.is_lost
