"""A neural network as a member: sizing it, training it, and its form on disk."""

import copy
from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors.torch import load_file, save

from tabgraph.config import Settings
from tabgraph.config.models import NetworkSettings
from tabgraph.data.dataset import Fold
from tabgraph.data.rows import subset
from tabgraph.data.task import Task
from tabgraph.files import read_json, write_json
from tabgraph.members.base import Batch, Member, Training
from tabgraph.members.neural.blur import Blur
from tabgraph.members.neural.layers import FEW_LEVELS, choose_knots
from tabgraph.members.neural.lessons import Lessons
from tabgraph.members.neural.network import Network, Shape
from tabgraph.members.neural.race import Race
from tabgraph.members.neural.thinning import count_kept, thin
from tabgraph.members.neural.training import seeded, train
from tabgraph.runtime.hardware import choose_device

VALIDATED_ROWS, VALIDATED_OUTPUTS, OUTPUTS_A_SECOND = 16_384, 1_000_000, 10_000
VALIDATION_NOISE = 0.25  # between two rounds, as a share of the loss, times the root of the rows
TEAM_ROWS, LEAST_SHARE = 100_000, 128  # the rows that are worth a team; of a batch, for a worker
ENOUGH_STEPS, LARGEST_BATCH = 1_100, 2_048
TABLE_SIZES = [100, 1_000, 5_000, 30_000, 400_000, 5_000_000]


class NeuralMember(Member):
    """A subclass says how its network is sized and built."""

    settings_type: ClassVar[type[NetworkSettings]]

    def __init__(self, network: Network) -> None:
        self.network = network

    @classmethod
    @abstractmethod
    def sized(cls, training: Training, rows: int) -> NetworkSettings:
        """Its settings, with those that the user left open chosen for so many training rows."""

    @classmethod
    @abstractmethod
    def build(cls, shape: Shape, settings: Any, task: Task) -> Network: ...

    @property
    def prior(self) -> tuple[float, ...]:
        return self.network.prior

    @classmethod
    def most_workers(cls, fold: Fold, settings: Settings) -> int:
        if (rows := count_kept(fold.train, fold.encoder.task.classes)) < TEAM_ROWS:
            return 1
        own = cls.sized(Training(fold=fold, settings=settings), rows)
        return max(1, (own.batch_size or 1) // LEAST_SHARE)

    @classmethod
    def fit(cls, training: Training) -> Self:
        fold, graph, seed = training.fold, training.graph, training.settings.seed
        task = fold.encoder.task
        examples, rows = thin(fold.train, task.classes, seed)
        network = cls._untrained(training, examples).to(choose_device(training.settings.device))
        lessons = Lessons.of(rows, network, training)
        kept, held_out = thin(fold.valid, task.classes, seed)
        valid = Batch.of_new(held_out[subset(kept, _validated_rows(training))], graph)
        timed = bool(fold.encoder.timeline and len(kept))
        race = Race(training.rival)
        curves = train(
            network,
            examples,
            network.settings,
            batch_loss=network.loss,
            ridges=network.ridges,
            prepare=lessons.batches,
            validate=partial(lessons.calibrated_loss, valid, timed),
            seed=seed,
            noise=0 if timed else VALIDATION_NOISE / np.sqrt(max(len(kept), 1)),
            gives_up=race.gives_up,
            team=training.team,
            checkpoint=training.checkpoint,
            seconds=training.seconds * (0.8 if timed else 1),
            progress=training.progress,
        )
        training.curves.update(curves)
        if timed and not race.is_lost:
            network = lessons.with_best_recency(network, examples, valid, len(kept))
        member = cls(network)
        member.gave_up = race.is_lost
        return member

    def refit(self, training: Training, fresh: np.ndarray) -> Self:
        examples, rows = thin(
            training.fold.train, self.network.task.classes, training.settings.seed
        )
        lessons = Lessons.of(rows, self.network, training)
        member = copy.copy(self)
        member.network = lessons.caught_up(self.network, examples, fresh)
        return member

    def predict(self, batch: Batch) -> np.ndarray:
        return self.network.heads(batch)

    def save(self, folder: Path) -> None:
        network = self.network
        described = {"shape": network.shape.model_dump(), "settings": network.settings.model_dump()}
        write_json(folder / "network.json", described)
        weights = {key: tensor.cpu().contiguous() for key, tensor in network.state_dict().items()}
        (folder / "network.safetensors").write_bytes(save(weights))

    @classmethod
    def load(cls, folder: Path, task: Task) -> Self:
        described = read_json(folder / "network.json")
        shape, settings = Shape(**described["shape"]), cls.settings_type(**described["settings"])
        with seeded(0):
            network = cls.build(shape, settings, task)
        network.load_state_dict(load_file(folder / "network.safetensors"))
        return cls(network.eval())

    @classmethod
    def _untrained(cls, training: Training, examples: np.ndarray) -> Network:
        encoder, rows, graph = training.fold.encoder, training.fold.train, training.graph
        is_curved = encoder.is_curved
        if blur := Blur.of(encoder):
            is_curved[[*blur.noise]] = False
        knots = choose_knots(rows.numbers[subset(examples, 50_000)], is_curved)
        columns = np.append(encoder.number_columns, encoder.code_columns)
        shape = Shape(
            rows=len(examples),
            numbers=rows.numbers.shape[1],
            levels=encoder.vocabulary.levels.tolist(),
            outputs=encoder.task.outputs,
            curved=len(knots),
            knots=max(map(len, knots.values()), default=2),
            dimensions=graph.points.shape[1] if graph else 0,
            rated=bool((encoder.vocabulary.levels > FEW_LEVELS).any()),
            nodes=np.searchsorted(encoder.used_columns, columns).tolist(),
        )
        with seeded(training.settings.seed):
            network = cls.build(shape, cls.sized(training, len(examples)), encoder.task)
        network.adapt(knots, graph)
        network.count_labels(rows)
        return network


def _validated_rows(training: Training) -> int:
    """As many as memory allows, and as leave most of the time for training."""
    most = min(VALIDATED_OUTPUTS, OUTPUTS_A_SECOND * training.seconds)
    return int(np.clip(most / max(training.fold.encoder.task.outputs, 20), 200, VALIDATED_ROWS))


def filled[S: NetworkSettings](settings: S, **chosen: Any) -> S:
    """The settings, with a chosen value for each that is unset."""
    unset = {name: value for name, value in chosen.items() if getattr(settings, name) is None}
    return settings.model_copy(update=unset)


def bagged_sizes(settings: NetworkSettings, rows: int) -> dict[str, float]:
    """How long and how fast a network trains as one of a bag."""
    return {
        "epochs": settings.effort * by_size(rows, [70, 65, 40, 14, 6, 1]),
        "batch_size": power_of_two(by_size(rows, [32, 128, 128, 256, 1_024, 1_024])),
        "learning_rate": by_size(rows, [0.004, 0.005, 0.004, 0.003, 0.003, 0.003]),
    }


def pace(rows: int, epochs: float, batch_size: int, rate: float) -> dict[str, Any]:
    """A long training takes larger steps, so that its workers exchange gradients less often."""
    wanted = min(power_of_two(epochs * rows / ENOUGH_STEPS), LARGEST_BATCH)
    size = max(batch_size, wanted) if rows >= TEAM_ROWS else batch_size
    return {
        "epochs": epochs,
        "batch_size": size,
        "learning_rate": rate * (size / batch_size) ** 0.75,
    }


def by_size(rows: int, values: list[float]) -> float:
    """Interpolate between one value for each of `TABLE_SIZES`."""
    return float(np.interp(np.log(rows), np.log(TABLE_SIZES), values))


def power_of_two(value: float) -> int:
    return 2 ** round(np.log2(value))
