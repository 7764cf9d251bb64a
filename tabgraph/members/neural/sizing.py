"""The settings that the user left open, chosen from the table's size."""

import math
from typing import Any, TypeVar

import numpy as np

from tabgraph.config.models import GcnSettings, Table2GraphSettings, TrainingSettings

S = TypeVar("S", bound=TrainingSettings)
ROWS = [100, 1_000, 5_000, 30_000, 400_000, 5_000_000]


def size_gcn(settings: GcnSettings, rows: int, k: int) -> GcnSettings:
    late_dropout = 0.05 if settings.effort > 1 else 0  # Only long training overfits a large table.
    return _filled(
        settings,
        epochs=settings.effort * _at(rows, [60, 30, 30, 15, 6, 1]),
        batch_size=_power_of_two(_at(rows, [32, 64, 128, 256, 1_024, 1_024])),
        width=_power_of_two(_at(rows, [64, 64, 128, 128, 256, 256])),
        learning_rate=_at(rows, [0.003, 0.003, 0.003, 0.003, 0.006, 0.006]),
        # Dropping edges steadies a small table, and only costs a large one accuracy.
        fanout=max(1, round(k * _at(rows, [0.85, 0.85, 0.85, 0.9, 1, 1]))),
        members=math.ceil(settings.effort * round(_at(rows, [8, 8, 4, 3, 1, 1]))),
        dropout=_at(rows, [0.25, 0.25, 0.2, 0.12, 0, 0]) if rows < 200_000 else late_dropout,
    )


def size_table2graph(
    settings: Table2GraphSettings, rows: int, thinned: bool
) -> Table2GraphSettings:
    """A thinned table has few rows that matter. Their gradient is noisy, and easy to overfit."""
    return _filled(
        settings,
        epochs=settings.effort * _at(rows, [60, 30, 25, 14, 2, 1]) * (1.7 if thinned else 1),
        batch_size=_power_of_two(_at(rows, [32, 64, 128, 256, 512, 2_048])),
        learning_rate=0.003,
        members=round(_at(rows, [4, 4, 4, 4, 2, 1])),
        dropout=_at(rows, [0.2, 0.2, 0.15, 0.1, 0, 0]) * (3 if thinned else 1),
        curve_pace=5 if thinned else 2.5,
    )


def _filled(settings: S, **chosen: Any) -> S:
    unset = {name: value for name, value in chosen.items() if getattr(settings, name) is None}
    return settings.model_copy(update=unset)


def _at(rows: int, values: list[float]) -> float:
    return float(np.interp(np.log(rows), np.log(ROWS), values))


def _power_of_two(value: float) -> int:
    return 2 ** round(np.log2(value))
