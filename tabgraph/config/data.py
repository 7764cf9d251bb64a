"""What a table's columns are for, and which of its rows are held out."""

from typing import Literal

from pydantic import Field

from tabgraph.config.section import Section

TaskKind = Literal["classification", "regression"]
Task = TaskKind
Kind = Literal[
    "number", "boolean", "category", "code", "date", "datetime", "time", "text", "id", "ignored"
]


class DataSettings(Section):
    """The roles of the columns, and the shares of rows that are held out."""

    target: str | None = None
    task: TaskKind | None = None
    key: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    kinds: dict[str, Kind] = Field(default_factory=dict)
    missing_codes: tuple[float, ...] | None = None
    class_weight: Literal["balanced"] | dict[str, float] | None = None
    shorten_tails: bool = True
    validation_share: float = Field(0.16, gt=0, lt=0.5)
    test_share: float = Field(0.2, ge=0, lt=0.5)
