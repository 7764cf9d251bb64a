"""How a table is read, and what its columns are for."""

from typing import Literal

from pydantic import Field

from tabgraph.config.section import Section

Task = Literal["classification", "regression"]


class ReadSettings(Section):
    """How a file is spelt. What is left unset is worked out from the file."""


class DataSettings(Section):
    """The roles of the columns, and the shares of rows that are held out."""

    target: str | None = None
    task: Task | None = None
    key: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    class_weight: Literal["balanced"] | dict[str, float] | None = None
    validation_share: float = Field(0.16, gt=0, lt=0.5)
    test_share: float = Field(0.2, ge=0, lt=0.5)
