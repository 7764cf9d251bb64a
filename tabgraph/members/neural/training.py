"""The one training loop."""

import copy
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tabgraph.config.models import TrainingSettings
from tabgraph.data.rows import spans
from tabgraph.files import atomic
from tabgraph.runtime.hardware import quick_products
from tabgraph.runtime.optimiser import AdamW, Ridges
from tabgraph.runtime.team import ALONE, Team

CHECKPOINT_SECONDS = 20.0
AVERAGE_EVERY = 4
PATIENCE = 4
ROWS_IN_A_ROUND = 80_000
LARGE_BATCH = 512  # oneDNN's overhead takes its gain on a smaller one.
RUN, WINDOW, PREPARED = 1_024, 2**20, 4_096  # rows


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and give the caller's random state back afterwards."""
    # A GPU that no one has used is left alone: asking for its state would start it.
    with torch.random.fork_rng(devices=None if torch.cuda.is_initialized() else []):
        torch.manual_seed(seed)
        yield


@dataclass
class History:
    train_loss: list[float] = field(default_factory=list)
    valid_loss: list[float] = field(default_factory=list)
    seconds: float = 0.0
    best: dict[str, Tensor] = field(default_factory=dict)


def train(
    network: nn.Module,
    examples: np.ndarray,
    settings: TrainingSettings,
    *,
    batch_loss: Callable[[Any], Tensor],
    validate: Callable[[Any], float],
    seed: int,
    prepare: Callable[[np.ndarray, float], Iterable[Any]] = lambda steps, done: steps,
    ridges: Ridges | None = None,
    noise: float = 0,
    gives_up: Callable[[float, float], bool] = lambda score, done: False,
    team: Team = ALONE,
    checkpoint: Path | None = None,
    seconds: float = math.inf,
    progress: Callable[[float], None] = lambda done: None,
) -> dict[str, list[float]]:
    """Train on batches of `examples`, and leave `network` with its best weights, ready to predict.

    Training runs in rounds. After each, `validate` scores a running average of the weights (lower
    is better; NaN if there is nothing to score), and rounds that are worse by more than the share
    `noise` end the training. So does `gives_up`, given the score and the share that is done.
    `prepare` turns the (steps, size) examples of several steps into what `batch_loss` takes, and
    is told the share of the training that is done.
    A `team`'s workers share each batch, and `validate` must give them all one score.
    A run that resumes from `checkpoint` ends with the same weights. When `seconds` is too short
    for all steps, the learning rate follows the clock instead. Returns the learning curves.
    """
    assert settings.epochs and settings.batch_size
    size = min(settings.batch_size, len(examples))
    steps = math.ceil(settings.epochs * len(examples) / size)
    rounds = min(steps, count_rounds(settings.epochs, len(examples)))
    average = copy.deepcopy(network).requires_grad_(False)
    optimiser = AdamW(network.parameters(), settings.weight_decay)
    parts: dict[str, Any] = {"network": network, "average": average, "optimiser": optimiser}
    history = History(best=copy.deepcopy(network.state_dict()))
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, "cpu", weights_only=True)
        history = History(**saved.pop("history"))
        for name, state in saved.items():
            parts[name].load_state_dict(state)

    saved_at = time.monotonic()
    start = saved_at - history.seconds
    batches = _Batches(examples, size, seed)
    weights: list[Tensor] = list(network.parameters())
    averaged: list[Tensor] = list(average.parameters())

    def used() -> float:
        return team.agreed((time.monotonic() - start) / seconds) if seconds < math.inf else 0

    def prepared(own: range) -> Iterator[tuple[int, float, Any]]:
        """Each step, the share of the training that is done by then, and its batch."""
        for span in spans(len(own), max(1, PREPARED * team.size // size)):
            chosen = np.stack([batches[step][team.share(size)] for step in own[span]])
            ready = prepare(chosen, _share_done(own[span][0], steps, used()))
            for step, batch in zip(own[span], ready, strict=True):
                if (spent := used()) >= 1 and step > own[0]:
                    return
                yield step, _share_done(step, steps, spent), batch

    for number in range(len(history.valid_loss), rounds):
        network.train()
        losses = []
        own = range(steps * number // rounds, steps * (number + 1) // rounds)
        # A team's workers draw alike, so that work which is done by chance keeps none waiting.
        with seeded(seed * rounds + number), quick_products(size >= LARGE_BATCH):
            later = prepared(own)
            ready = [next(later)]
            while ready:
                step, done, batch = ready.pop()
                rate = _learning_rate(settings, step, steps, done)
                prepare_next = partial(ready.extend, islice(later, 1))
                losses.append(optimiser.step(batch_loss(batch), rate, team, ridges, prepare_next))
                if step % AVERAGE_EVERY == 0:
                    with torch.no_grad():  # remembers about the last tenth of the steps so far
                        torch._foreach_lerp_(
                            averaged, weights, min(1, 10 * AVERAGE_EVERY / (step + 1))
                        )
                    progress(done)
        if not all(weight.isfinite().all() for weight in weights):
            break  # One NaN gradient has spoilt them, and the best so far stay.
        for mine, theirs in zip(average.buffers(), network.buffers(), strict=True):
            mine.copy_(theirs)
        score = validate(average.eval())
        # Of scores that only noise sets apart, the latest weights win.
        best = min(history.valid_loss, default=math.nan)
        if math.isnan(best) or score <= best * (1 + noise / 2):  # So do they with nothing to score.
            history.best = copy.deepcopy(average.state_dict())
        history.train_loss.append(float(torch.tensor(losses).nanmean()))
        history.valid_loss.append(score)
        history.seconds = time.monotonic() - start
        if used() >= 1 or _has_stalled(history.valid_loss, noise):
            break
        if number + 1 < rounds and gives_up(score, (number + 1) / rounds):
            break
        if checkpoint and team.leads and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            states = {name: part.state_dict() for name, part in parts.items()}
            with atomic(checkpoint) as draft, draft.open("wb") as file:
                torch.save(states | {"history": vars(history)}, file)
            saved_at = time.monotonic()

    if checkpoint and team.leads:
        checkpoint.unlink(missing_ok=True)
    network.load_state_dict(history.best)
    network.eval()
    progress(1)
    curves = {"train_loss": history.train_loss, "valid_loss": history.valid_loss}
    return {name: curve for name, curve in curves.items() if not np.isnan(curve).any()}


def count_rounds(epochs: float, examples: int) -> int:
    """One for each epoch, and more where those are few and long."""
    return int(np.clip(epochs, np.clip(epochs * examples / ROWS_IN_A_ROUND, 4, 8), 30))


def _share_done(step: int, steps: int, time_used: float) -> float:
    """The clock takes over late, so that a limit with room to spare changes nothing."""
    return min(max((step + 0.5) / steps, 2 * time_used - 1), 1)


def _has_stalled(scores: list[float], noise: float) -> bool:
    return len(scores) > PATIENCE and min(scores[-PATIENCE:]) > min(scores[:-PATIENCE]) * (
        1 + noise
    )


def _learning_rate(settings: TrainingSettings, step: int, steps: int, done: float) -> float:
    """A short warm-up, a plateau, and a straight fall over the second half."""
    assert settings.learning_rate
    if settings.schedule == "constant":
        return settings.learning_rate
    return settings.learning_rate * min((step + 1) / min(0.05 * steps + 1, 50), 1, 2 * (1 - done))


class _Batches:
    """The examples of any step, from a fresh shuffle each epoch."""

    def __init__(self, examples: np.ndarray, size: int, seed: int) -> None:
        self.examples, self.size, self.seed = examples, size, seed
        self.epoch, self.order = -1, examples

    def __getitem__(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, len(self.examples) // self.size)
        if epoch != self.epoch:
            self.epoch = epoch
            self.order = _shuffled(self.examples, np.random.default_rng([self.seed, epoch]))
        return self.order[place * self.size : (place + 1) * self.size]


def _shuffled(examples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Runs of rows in random order, mixed within windows: only a window has to be in memory."""
    runs = list(spans(len(examples), RUN))
    order = np.concatenate([examples[runs[number]] for number in random.permutation(len(runs))])
    for window in spans(len(order), WINDOW):
        random.shuffle(order[window])
    return order
