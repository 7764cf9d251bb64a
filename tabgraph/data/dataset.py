"""A table split three ways and encoded, as memory-mapped files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tabgraph.data.encode import Encoder
from tabgraph.data.rows import Rows

SIDES = ("train", "valid", "test")


@dataclass(frozen=True)
class Dataset:
    encoder: Encoder
    train: Rows
    valid: Rows
    test: Rows

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Encoder.load(folder / "encoder"), *(Rows.load(folder / side) for side in SIDES))
