"""From a frame of raw rows to arrays, by statistics of the training rows alone."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from tabgraph.config.data import DataSettings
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
TEXT_GAIN = 0.2  # The 18 features of a text together vary about as much as one number.


@dataclass(frozen=True)
class Encoder:
    schema: Schema
    task: Task
    data: DataSettings
    vocabulary: Vocabulary
    scaler: Scaler
    timeline: Timeline | None = None  # If there is one, the last number is its trend.
    usual_exposure: float = 1.0

    @classmethod
    def fit(cls, sample: pl.DataFrame, schema: Schema, task: Task, data: DataSettings) -> Self:
        """Fit the vocabulary and the scaler on a sample of rows."""
        features = schema.features(sample)
        vocabulary = Vocabulary.fit(features.digests)
        usual = float(_exposures(features, schema).mean())
        numbers = _numbers_and_codes(features, vocabulary)[0]
        numbers[:, _exposure_slots(schema)] = 0  # It multiplies the prediction, and is no feature.
        scaler = Scaler.fit(numbers, data.shorten_tails)
        encoder = cls(schema, task, data, vocabulary, scaler, usual_exposure=usual)
        gain = np.where(encoder.is_from_text, TEXT_GAIN, 1)
        return replace(encoder, scaler=replace(scaler, gain=gain))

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
        return np.append(scaled, timed) if self.timeline else scaled

    @property
    def is_from_text(self) -> np.ndarray:
        """For each encoded number."""
        return np.array([c.kind == "text" for c in self.schema.columns])[self.number_columns]

    @property
    def is_plain_number(self) -> np.ndarray:
        """Which encoded numbers are not from text, nor from dates, which always move on."""
        plain = [column.kind in ("number", "boolean") for column in self.schema.columns]
        return np.array(plain)[self.number_columns]

    @property
    def is_curved(self) -> np.ndarray:
        """Which encoded numbers may get a free curve: not hashed words, nor the trend."""
        curved = ~self.is_from_text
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

    @classmethod
    def load(cls, folder: Path) -> Self:
        described = read_json(folder / "encoder.json")
        return cls(
            Schema.model_validate(described["schema"]),
            TASKS[described["task"]["objective"]].model_validate(described["task"]),
            DataSettings.model_validate(described["data"]),
            Vocabulary(**load_arrays(folder / "vocabulary")),
            Scaler(**load_arrays(folder / "scaler")),
            described["timeline"] and Timeline(**described["timeline"]),
            described["usual_exposure"],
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
