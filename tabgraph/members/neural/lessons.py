"""What a network is shown in training, and afterwards, to catch up with the newest rows."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from tabgraph.data.rows import Rows, spans, subset
from tabgraph.data.segments import new_segments
from tabgraph.members.base import Batch, Training
from tabgraph.members.blend import fit_weights
from tabgraph.members.neural.blur import Blur
from tabgraph.members.neural.network import Network
from tabgraph.members.neural.training import train
from tabgraph.runtime.hardware import choose_device

HALF_LIVES = (0.3, 1.5)  # of a row's chance to be drawn, in validation spans
DRAWS = 3.5  # for each row of a validation span
EVEN_SHARE = 0.25  # of the draws, from all ages alike, so that the past is not forgotten
CHECKED_ROWS = 2_000
PACE = 0.25  # of the learning rate, for catching up
FEWEST_STEPS = 40
SEGMENT_ROUNDS, SEGMENT_DRAWS = 8, 800
WENT_WRONG = 1.1
REPEATS_AN_EPOCH = 0.15
HANDICAP = 1.02


@dataclass(frozen=True)
class Lessons:
    """The rows that a network trains on, and the edges that are drawn for them."""

    rows: Rows
    training: Training
    blur: Blur | None
    network: Network  # It says how many edges to draw, and what to work out beforehand.

    @classmethod
    def of(cls, rows: Rows, network: Network, training: Training) -> Self:
        return cls(rows, training, Blur.of(training.fold.encoder), network)

    def batches(self, positions: np.ndarray, done: float) -> Iterator[Batch]:
        """The batches of (steps, size) positions. Their edges are drawn in one call."""
        graph = self.training.graph and self.training.graph.sampled(*self.network.draw(done))
        whole = Batch.of_stored(self.rows, positions.ravel(), graph)
        whole = whole._replace(rows=self.blur(whole.rows)) if self.blur else whole
        steps = map(whole.take, spans(positions.size, positions.shape[1]))
        return map(self.network.prepared, steps)

    def continued(
        self, network: Network, draws: np.ndarray, seconds: float, pace: float = PACE
    ) -> Network:
        """A copy that has been shown these rows once."""
        own, network = network.settings, copy.deepcopy(network)
        assert own.learning_rate and own.batch_size
        if not len(draws):
            return network
        size = min(own.batch_size, max(16, len(draws) // FEWEST_STEPS))
        gentle = {"epochs": 1, "learning_rate": pace * own.learning_rate, "batch_size": size}
        train(
            network.to(choose_device(self.training.settings.device)),
            np.random.default_rng(0).permutation(draws),
            own.model_copy(update=gentle | {"schedule": "cycle"}),
            batch_loss=network.loss,
            ridges=network.ridges,
            prepare=lambda positions, done: self.batches(positions, 1),
            validate=lambda candidate: np.nan,
            seed=self.training.settings.seed,
            team=self.training.team,
            seconds=seconds,
        )
        return network

    def with_best_recency(
        self, network: Network, examples: np.ndarray, valid: Batch, span: int
    ) -> Network:
        """Catch up with the newest training rows, at the half-life that suits the next span."""
        given, tried = network.settings.half_life, []
        for half_life in [given] if given else HALF_LIVES:
            draws = recent_draws(self.rows, examples, span, half_life)
            tried.append(self.continued(network, draws, self.training.seconds / 10))
            tried[-1].settings = network.settings.model_copy(update={"half_life": half_life})
        tried += [] if given else [network]
        # One span is a noisy judge, so each step away from the usual half-life must earn its place.
        losses = [self.calibrated_loss(valid, False, candidate) for candidate in tried]
        return tried[int(np.argmin(losses * HANDICAP ** np.arange(len(tried))))]

    def caught_up(self, judged: Network, examples: np.ndarray, fresh: np.ndarray) -> Network:
        """Train on with the fresh rows, briefly and gently: a long run learns them by heart."""
        fold, own = self.training.fold, judged.settings
        network, new = copy.deepcopy(judged), np.intersect1d(examples, fresh)
        network.count_labels(fold.train)
        if not fold.encoder.timeline:
            draws = mixed_with(
                new, examples, round(np.clip((own.epochs or 0) * REPEATS_AN_EPOCH, 1, 6))
            )
        elif own.half_life:
            draws = np.append(new, recent_draws(self.rows, examples, len(new), own.half_life))
        else:
            draws = mixed_with(new, examples, 1)
        network = self.continued(network, draws, self.training.seconds / 2)
        network = self.with_segments_learned(network, examples, fresh)

        # It was judged before this, so it must not have gone wrong since.
        sample = Batch.of_stored(fold.train, subset(fresh, CHECKED_ROWS), self.training.graph)
        before, after = (self.calibrated_loss(sample, False, each) for each in (judged, network))
        return network if after < WENT_WRONG * before else judged

    def with_segments_learned(
        self, network: Network, examples: np.ndarray, fresh: np.ndarray
    ) -> Network:
        """Train on the new segments among the fresh rows, for as long as it is wrong about them."""
        encoder, task, rows = self.training.fold.encoder, network.task, self.rows[fresh]
        earlier = self.rows[subset(np.setdiff1d(examples, fresh), 50_000)]
        segments = [
            subset(fresh[mask], CHECKED_ROWS) for mask in new_segments(encoder, earlier, rows)
        ]

        def bias(positions: np.ndarray) -> float:
            """The mean residual of the output that is furthest off, in standard errors."""
            batch = Batch.of_stored(self.training.fold.train, positions, self.training.graph)
            outputs = network.heads(batch)[:, 0] + batch.rows.offset[:, None]
            residuals = task.vectors(batch.rows.target) - task.means(outputs)
            furthest = (abs(residuals.mean(0)) / (residuals.std(0) + 0.01)).max()
            return self.training.team.agreed(furthest * len(positions) ** 0.5)

        for number in range(SEGMENT_ROUNDS):
            segments = [part for part in segments if bias(part) > (1.5 if number else 4)]
            if not segments:
                break
            wrong = np.resize(np.concatenate(segments), SEGMENT_DRAWS)
            seconds = self.training.seconds / 2 / SEGMENT_ROUNDS
            network = self.continued(network, mixed_with(wrong, examples, 1), seconds, 2 * PACE)
        return network

    def calibrated_loss(self, batch: Batch, any_level: bool, network: Network) -> float:
        """The loss once the heads are weighed, which would mend mere overconfidence.

        With `any_level`, a shift of all predictions is mended too, as catching up will do.
        """
        task, rows, team = network.task, batch.rows, self.training.team
        heads = team.joined(len(rows), lambda share: network.heads(batch.take(share)))
        if any_level:
            means = torch.from_numpy(
                np.average(task.means(heads), 0, rows.weight * np.exp(rows.offset))
            )
            heads = heads + (task.constant(rows) - task.link(means).numpy())
        prior = np.array(network.prior)
        loss = fit_weights(task, heads, rows.target, rows.weight, prior, offset=rows.offset)[1]
        return team.agreed(loss)


def recent_draws(rows: Rows, examples: np.ndarray, span: int, half_life: float) -> np.ndarray:
    """Draw examples, the newer more often. `span` is the number of rows in a validation span."""
    times = rows.time[examples]
    newer = len(times) - np.searchsorted(np.sort(times), times, side="right")
    recency = 0.5 ** (newer / (half_life * span))
    chances = EVEN_SHARE / len(times) + (1 - EVEN_SHARE) * recency / recency.sum()
    return np.random.default_rng(0).choice(examples, int(DRAWS * span), p=chances)


def mixed_with(fresh: np.ndarray, others: np.ndarray, times: int) -> np.ndarray:
    """The fresh examples so many times over, and as many drawn from the others."""
    repeated = np.tile(fresh, times)
    return np.append(repeated, np.random.default_rng(0).choice(others, len(repeated)))
