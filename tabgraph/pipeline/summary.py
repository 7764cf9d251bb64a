"""What a stage reports about its work, for logs and for MLflow."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from tabgraph.files import read_json, write_json


@dataclass
class Summary:
    figures: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / "summary.json"))


@contextmanager
def summarised(out: Path) -> Iterator[Summary]:
    """Time a stage, and write what it reports as the last file of its folder."""
    out.mkdir(parents=True, exist_ok=True)
    summary, start = Summary(), time.monotonic()
    yield summary
    summary.seconds = time.monotonic() - start
    summary.figures = {name: float(value) for name, value in summary.figures.items()}
    write_json(out / "summary.json", asdict(summary))
