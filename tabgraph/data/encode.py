"""From a frame of raw rows to arrays, by statistics of the training rows alone."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from tabgraph.config.data import DataSettings
from tabgraph.data.identity import identify
from tabgraph.data.rows import Rows
from tabgraph.data.scaling import Scaler
from tabgraph.data.schema import Features, Schema
from tabgraph.data.target import Target
from tabgraph.data.vocabulary import Vocabulary
from tabgraph.errors import InputError
from tabgraph.files import load_arrays, read_json, save_arrays, write_json

TEXT_GAIN = 0.2  # The 18 features of a text together vary about as much as one number.


@dataclass(frozen=True)
class Encoder:
    schema: Schema
    target: Target
    data: DataSettings
    vocabulary: Vocabulary
    scaler: Scaler
    target_mean: float = 0.0
    target_deviation: float = 1.0
    class_weights: tuple[float, ...] = ()

    @classmethod
    def fit(
        cls,
        sample: pl.DataFrame,
        targets: np.ndarray,
        schema: Schema,
        target: Target,
        data: DataSettings,
        shorten_tails: bool = True,
    ) -> Self:
        """Fit on a sample of the training rows, and on the encoded `targets` of all of them."""
        features = schema.features(sample)
        vocabulary = Vocabulary.fit(features.digests)
        scaler = Scaler.fit(_numbers_and_codes(features, vocabulary)[0], shorten_tails)
        encoder = cls(schema, target, data, vocabulary, scaler)
        gain = np.where(encoder.is_from_text, TEXT_GAIN, 1)
        encoder = replace(encoder, scaler=replace(scaler, gain=gain))
        targets = targets[~np.isnan(targets)]
        if encoder.classes:
            return replace(encoder, class_weights=_class_weights(targets, target, data))
        return replace(encoder, target_mean=targets.mean(), target_deviation=targets.std() or 1.0)

    @property
    def classes(self) -> int:
        """The number of classes; 0 for regression."""
        return len(self.target.labels)

    @property
    def number_columns(self) -> np.ndarray:
        """For each encoded number, the position in the schema of the column that it comes from."""
        counted = self.code_columns[self.vocabulary.counted]
        return np.append(self.schema.number_columns, counted).astype(int)[self.scaler.source]

    @property
    def is_from_text(self) -> np.ndarray:
        """For each encoded number."""
        return np.array([c.kind == "text" for c in self.schema.columns])[self.number_columns]

    @property
    def code_columns(self) -> np.ndarray:
        return np.array(self.schema.category_columns, int)[self.vocabulary.source]

    @property
    def used_columns(self) -> np.ndarray:
        """The schema positions of the columns that vary over the training rows."""
        return np.union1d(self.number_columns, self.code_columns)

    def encode_features(self, frame: pl.DataFrame) -> Rows:
        """Encode what a prediction needs, and read no other column."""
        return self._rows(self.schema.features(frame))

    def encode(self, frame: pl.DataFrame) -> Rows:
        """Also encode the target, weight, group, time and key, where the frame has them."""
        features = self.schema.features(frame)
        rows = replace(self._rows(features), **identify(frame, features, self.schema, self.data))
        if self.target.name not in frame.columns:
            return rows
        target = self.target.encode(frame.get_column(self.target.name))
        weight = np.ones(frame.height)
        if self.data.weight and self.data.weight in frame.columns:
            weight = _sample_weights(self.schema.typed(frame[:, [self.data.weight]]).to_series())
        if self.class_weights:
            weight = weight * np.array(self.class_weights)[np.nan_to_num(target).astype(int)]
        target = (target - self.target_mean) / self.target_deviation
        return replace(rows, target=target.astype(np.float32), weight=weight.astype(np.float32))

    def decode_values(self, standardised: np.ndarray) -> np.ndarray:
        return standardised.astype(float) * self.target_deviation + self.target_mean

    def _rows(self, features: Features) -> Rows:
        numbers, codes = _numbers_and_codes(features, self.vocabulary)
        height = len(numbers)
        return Rows(
            numbers=self.scaler(numbers),
            codes=codes,
            target=np.full(height, np.nan, np.float32),
            weight=np.ones(height, np.float32),
            group=np.zeros(height, np.uint64),
            time=np.full(height, np.nan),
            key=np.zeros(height, "S1"),
            digest=np.zeros(height, np.uint64),
            position=np.arange(height),
        )

    def save(self, folder: Path) -> None:
        described = {
            "schema": self.schema.model_dump(mode="json"),
            "target": self.target.model_dump(mode="json"),
            "data": self.data.model_dump(mode="json"),
            "target_mean": self.target_mean,
            "target_deviation": self.target_deviation,
            "class_weights": self.class_weights,
        }
        write_json(folder / "encoder.json", described)
        save_arrays(folder / "vocabulary", vars(self.vocabulary))
        save_arrays(folder / "scaler", vars(self.scaler))

    @classmethod
    def load(cls, folder: Path) -> Self:
        described = read_json(folder / "encoder.json")
        return cls(
            Schema.model_validate(described.pop("schema")),
            Target.model_validate(described.pop("target")),
            DataSettings.model_validate(described.pop("data")),
            Vocabulary(**load_arrays(folder / "vocabulary")),
            Scaler(**load_arrays(folder / "scaler")),
            **described,
        )


def _numbers_and_codes(features: Features, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    numbers = features.numbers
    codes = vocabulary(features.digests)
    if len(vocabulary.counted):
        numbers = np.hstack([numbers, vocabulary.log_counts(codes)])
    return numbers, codes


def _sample_weights(column: pl.Series) -> np.ndarray:
    weight = column.cast(pl.Float64, strict=False).to_numpy()
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise InputError(f"Every weight in column {column.name!r} must be a number of 0 or more.")
    return weight


def _class_weights(targets: np.ndarray, target: Target, data: DataSettings) -> tuple[float, ...]:
    if data.class_weight is None:
        return ()
    counts = np.bincount(targets.astype(int), minlength=len(target.labels))
    if data.class_weight == "balanced":
        return tuple(counts.mean() / counts.clip(1))
    weights = np.ones(len(counts))
    indexes = target.encode(pl.Series(list(data.class_weight), dtype=pl.String))
    for index, (label, weight) in zip(indexes, data.class_weight.items(), strict=True):
        if np.isnan(index) or weight < 0:
            raise InputError(
                f"class_weight takes labels of {target.name!r} with weights of 0 or more, "
                f"not {label!r}: {weight}."
            )
        weights[int(index)] = weight
    return tuple(weights)
