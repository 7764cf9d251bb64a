"""What a table's columns are for, and which of its rows are held out."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from tabgraph.config.section import Section
from tabgraph.errors import InputError

TaskKind = Literal["classification", "regression"]
Task = TaskKind
Kind = Literal[
    "number",
    "boolean",
    "category",
    "code",
    "date",
    "datetime",
    "time",
    "text",
    "tags",
    "vector",
    "id",
    "ignored",
]


Duration = Annotated[str, Field(pattern=r"^\d+(\.\d+)?[hdw]$")] | PositiveFloat
"""Hours, days or weeks over dates, such as 90d, and a plain number over a numeric time column."""


def in_time_units(duration: Duration | None, setting: str, dated: bool) -> float:
    """A duration in the units of the time column, which for dates are seconds."""
    if duration and isinstance(duration, str) != dated:
        raise InputError(
            f"Setting {setting!r} is a length such as 14d over dates, and a number over a numeric "
            f"time column, not {duration!r}."
        )
    if isinstance(duration, str):
        return float(duration[:-1]) * {"h": 3_600, "d": 86_400, "w": 604_800}[duration[-1]]
    return duration or 0.0


class DataSettings(Section):
    """The roles of the columns, and the shares of rows that are held out."""

    target: str | None = None
    task: TaskKind | None = None
    key: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    exposure: str | None = None
    ignore: tuple[str, ...] = ()
    kinds: dict[str, Kind] = Field(default_factory=dict)
    missing_codes: tuple[float, ...] | None = None
    class_weight: Literal["balanced"] | dict[str, float] | None = None
    shorten_tails: bool = True
    tweedie_power: float = Field(1.5, gt=1, lt=2)
    label_delay: Duration | None = None
    folds: int | None = Field(None, ge=1, le=20)
    validation_share: float | None = Field(None, gt=0, lt=0.5)
    test_share: float = Field(0, ge=0, lt=0.5)
