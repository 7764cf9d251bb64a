"""From a frame of raw rows to arrays, by statistics of the training rows alone."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from tabgraph.config.data import DataSettings
from tabgraph.data.embedding import Embedding
from tabgraph.data.identity import identify
from tabgraph.data.rows import Rows
from tabgraph.data.scaling import Scaler
from tabgraph.data.schema import Column, Features, Schema
from tabgraph.data.target import Target
from tabgraph.data.task import TASKS, Task
from tabgraph.data.timeline import Timeline
from tabgraph.data.vocabulary import Vocabulary
from tabgraph.errors import InputError
from tabgraph.files import load_arrays, read_json, save_arrays, write_json

NO_EXPOSURE = 1e-30


@dataclass(frozen=True)
class Encoder:
    """The numbers are the scaler's, the embeddings' components, their scores, and any trend."""

    schema: Schema
    task: Task
    data: DataSettings
    vocabulary: Vocabulary
    scaler: Scaler
    timeline: Timeline | None = None  # If there is one, the last number is its trend.
    usual_exposure: float = 1.0
    embeddings: tuple[Embedding, ...] = ()

    @classmethod
    def fit(cls, sample: pl.DataFrame, schema: Schema, task: Task, data: DataSettings) -> Self:
        """Fit the vocabulary, the scaler and the embeddings on a sample of rows."""
        features = schema.features(sample)
        vocabulary = Vocabulary.fit(features.digests)
        usual = float(_exposures(features, schema).mean())
        numbers = _numbers_and_codes(features, vocabulary)[0]
        numbers[:, _exposure_slots(schema)] = 0  # It multiplies the prediction, and is no feature.
        for column, _, end in schema.slots:
            numbers[:, end - column.hashes : end] *= 0  # A gap still shows.
        scaler = Scaler.fit(numbers, data.shorten_tails)
        fitted = (Embedding.fit(c, features.cells[c.name]) for c in schema.columns if c.is_embedded)
        embeddings = tuple(filter(None, fitted))
        return cls(schema, task, data, vocabulary, scaler, None, usual, embeddings)

    @property
    def target(self) -> Target:
        return self.task.target

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.schema.columns]

    @property
    def number_columns(self) -> np.ndarray:
        """For each encoded number, the position in the schema of the column that it comes from."""
        counted = self.code_columns[self.vocabulary.counted]
        scaled = np.append(self.schema.number_columns, counted).astype(int)[self.scaler.source]
        timed = [i for i, column in enumerate(self.schema.columns) if column.role == "time"]
        embedded = np.array([self.column_names.index(e.column.name) for e in self.embeddings], int)
        components = embedded.repeat([len(e.means) for e in self.embeddings])
        scores = embedded.repeat([e.coefficients.shape[1] for e in self.embeddings])
        return np.concatenate(
            [scaled, components, scores, np.array(timed if self.timeline else [], int)]
        )

    @property
    def component_slots(self) -> slice:
        start = len(self.scaler.source)
        return slice(start, start + sum(len(e.means) for e in self.embeddings))

    @property
    def score_slots(self) -> slice:
        start = self.component_slots.stop
        return slice(start, start + sum(e.coefficients.shape[1] for e in self.embeddings))

    @property
    def blocks(self) -> np.ndarray:
        """For each number, the first of those that share its weight in the metric.

        The components of a text or a vector are one block, so its distances stay its own.
        """
        columns, slots = self.number_columns, self.component_slots
        blocks = np.arange(len(columns))
        blocks[slots] = slots.start + np.searchsorted(columns[slots], columns[slots])
        return blocks

    @property
    def is_plain_number(self) -> np.ndarray:
        """Which encoded numbers are not from text, nor from dates, which always move on."""
        plain = [column.kind in ("number", "boolean") for column in self.schema.columns]
        return np.array(plain)[self.number_columns]

    @property
    def is_curved(self) -> np.ndarray:
        """Which encoded numbers may get a free curve: not components, nor the trend."""
        curved = np.ones(len(self.number_columns), bool)
        curved[self.component_slots] = False
        if self.timeline:
            curved[-1] = False
        return curved

    @property
    def code_columns(self) -> np.ndarray:
        return np.array(self.schema.category_columns, int)[self.vocabulary.source]

    @property
    def used_columns(self) -> np.ndarray:
        """The schema positions of the columns that vary over the training rows."""
        return np.union1d(self.number_columns, self.code_columns)

    @property
    def time_column(self) -> Column:
        return next(column for column in self.schema.columns if column.role == "time")

    def time_span(self, times: np.ndarray) -> str:
        """From the first of these times to the last, as the table spells them."""
        ends = times.min(), times.max()
        if form := {"date": "%Y-%m-%d", "datetime": "%Y-%m-%d %H:%M"}.get(self.time_column.kind):
            texts = (f"{datetime.fromtimestamp(end, UTC):{form}}" for end in ends)
            return " to ".join(dict.fromkeys(texts))
        return f"{self.data.time!r} " + " to ".join(dict.fromkeys(f"{end:.12g}" for end in ends))

    def encode_features(self, frame: pl.DataFrame) -> Rows:
        """Encode what a prediction needs, and read no other column."""
        rows = self._rows(self.schema.features(frame))
        if self.timeline and self.data.time in frame.columns:
            times = self.time_column.values(frame.get_column(self.time_column.name))
            rows.numbers[:, -1] = self.timeline.trend(times)
        return rows

    def encode(self, frame: pl.DataFrame) -> Rows:
        """Also encode the target, weight, group, time and key, where the frame has them."""
        features = self.schema.features(frame)
        rows = replace(self._rows(features), **identify(frame, features, self.schema, self.data))
        if self.timeline:
            rows.numbers[:, -1] = self.timeline.trend(rows.time)
        as_of = self.timeline.as_of(rows.time, rows.digest) if self.timeline else rows.time
        rows = replace(rows, as_of=as_of)
        if self.target.name not in frame.columns:
            return rows
        target, weight = self.task.encode(frame.get_column(self.target.name))
        weight *= _exposures(features, self.schema) > 0
        if self.data.weight and self.data.weight in frame.columns:
            weight *= _sample_weights(self.schema.typed(frame[:, [self.data.weight]]).to_series())
        return replace(rows, target=target.astype(np.float32), weight=weight.astype(np.float32))

    def _rows(self, features: Features) -> Rows:
        numbers, codes = _numbers_and_codes(features, self.vocabulary)
        height, scaled = len(numbers), self.scaler(numbers)
        if embedded := [e(features.cells[e.column.name]) for e in self.embeddings]:
            components, scores = zip(*embedded, strict=True)
            scaled = np.hstack([scaled, *components, *scores], dtype=np.float32)
        if self.timeline:
            scaled = np.column_stack([scaled, self.timeline.trend(np.full(height, np.nan))])
        exposures = _exposures(features, self.schema) / self.usual_exposure
        return Rows(
            numbers=scaled,
            codes=codes,
            target=np.full(height, np.nan, np.float32),
            weight=np.ones(height, np.float32),
            offset=np.log(exposures.clip(NO_EXPOSURE), dtype=np.float32),
            group=np.zeros(height, np.uint64),
            time=np.full(height, np.nan),
            as_of=np.full(height, np.nan),
            key=np.zeros(height, "S1"),
            digest=np.zeros(height, np.uint64),
            position=np.arange(height),
        )

    def save(self, folder: Path) -> None:
        described = {
            "schema": self.schema.model_dump(mode="json"),
            "task": self.task.model_dump(mode="json"),
            "data": self.data.model_dump(mode="json"),
            "timeline": self.timeline and self.timeline.model_dump(),
            "usual_exposure": self.usual_exposure,
        }
        write_json(folder / "encoder.json", described)
        save_arrays(folder / "vocabulary", vars(self.vocabulary))
        save_arrays(folder / "scaler", vars(self.scaler))
        for embedding in self.embeddings:
            position = self.column_names.index(embedding.column.name)
            save_arrays(folder / f"embedding-{position}", embedding.arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        described = read_json(folder / "encoder.json")
        schema = Schema.model_validate(described["schema"])
        saved = (
            (c, folder / f"embedding-{i}") for i, c in enumerate(schema.columns) if c.is_embedded
        )
        return cls(
            schema,
            TASKS[described["task"]["objective"]].model_validate(described["task"]),
            DataSettings.model_validate(described["data"]),
            Vocabulary(**load_arrays(folder / "vocabulary")),
            Scaler(**load_arrays(folder / "scaler")),
            described["timeline"] and Timeline(**described["timeline"]),
            described["usual_exposure"],
            tuple(Embedding(c, **load_arrays(own)) for c, own in saved if own.exists()),
        )


def _numbers_and_codes(features: Features, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    numbers = features.numbers
    codes = vocabulary(features.digests)
    if len(vocabulary.counted):
        numbers = np.hstack([numbers, vocabulary.log_counts(codes)])
    return numbers, codes


def _exposure_slots(schema: Schema) -> list[int]:
    columns = (schema.columns[position] for position in schema.number_columns)
    return [slot for slot, column in enumerate(columns) if column.role == "exposure"]


def _exposures(features: Features, schema: Schema) -> np.ndarray:
    """Each row's exposure, which is 1 if there is no such column."""
    slots = _exposure_slots(schema)
    exposures = features.numbers[:, slots].prod(1)
    if not (np.isfinite(exposures) & (exposures >= 0)).all():
        name = schema.columns[schema.number_columns[slots[0]]].name
        raise InputError(f"Every exposure in column {name!r} must be a number of 0 or more.")
    return exposures


def _sample_weights(column: pl.Series) -> np.ndarray:
    weight = column.cast(pl.Float64, strict=False).to_numpy()
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise InputError(f"Every weight in column {column.name!r} must be a number of 0 or more.")
    return weight
