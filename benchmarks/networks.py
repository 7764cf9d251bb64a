"""One plain training loop for peer networks: Adam, stopped early on the validation rows."""

import copy
import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.harness import Figures, timed
from benchmarks.tables import Split


def run_network(
    network: torch.nn.Module,
    logits: Callable[[np.ndarray], torch.Tensor],
    split: Split,
    *,
    batch: int,
    epochs: int,
    patience: int,
    rate: float = 0.001,
) -> Figures:
    """`logits` gives the network's (rows, classes) output for positions in the table."""
    optimiser, target = torch.optim.Adam(network.parameters(), rate), torch.from_numpy(split.target)

    @torch.no_grad()
    def predict(rows: np.ndarray) -> np.ndarray:
        network.eval()
        parts = np.array_split(rows, -(-len(rows) // max(batch, 1024)))
        return torch.cat([logits(part) for part in parts]).double().softmax(1).numpy()

    losses, best, seconds = [], {}, 0.0
    for epoch in range(epochs):
        network.train()
        start, order = time.perf_counter(), np.random.default_rng(epoch).permutation(split.train)
        for rows in np.array_split(order, -(-len(order) // batch)):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits(rows), target[rows]).backward()
            optimiser.step()
        seconds += time.perf_counter() - start
        losses.append(split.score(predict(split.valid), split.valid)["loss"])
        if losses[-1] == min(losses):
            best = copy.deepcopy(network.state_dict())
        elif epoch - np.argmin(losses) >= patience:
            break
    network.load_state_dict(best)
    predicted, predict_seconds = timed(lambda: predict(split.test))
    return split.score(predicted, split.test) | {
        "train_rows_a_second": len(losses) * len(split.train) / seconds,
        "predict_rows_a_second": len(split.test) / predict_seconds,
    }
