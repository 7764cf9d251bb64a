"""What a table's time column adds to its rows: a trend, and how stale their labels are."""

import numpy as np

from tabgraph.config.section import Section


class Timeline(Section):
    """All in the time column's own units, which for dates are seconds."""

    oldest: float
    newest: float  # of the labelled rows
    delay: float = 0.0  # until a row's label is known
    horizon: float = 0.0  # how far beyond its newest label a model is asked to predict

    def trend(self, time: np.ndarray) -> np.ndarray:
        """From -1.7 to 1.7, as a standardised number. A later or unknown time is the newest."""
        share = (time - self.oldest) / (self.newest - self.oldest or 1)
        return (3.4 * np.nan_to_num(share, nan=1).clip(0, 1) - 1.7).astype(np.float32)

    def as_of(self, time: np.ndarray, digest: np.ndarray) -> np.ndarray:
        """The time before which a row sees labels in training: as long ago as for a prediction."""
        return time - self.delay - self.horizon * (digest % 1_024 / 1_024)
