"""How a table's file is spelt."""

from typing import Literal

from pydantic import ConfigDict, Field, field_validator

from tabgraph.config.section import Section


class ReadSettings(Section):
    """How a file is spelt. What is left unset is worked out from the file."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    encoding: str | None = None
    separator: str | None = Field(None, min_length=1)
    quote: str | None = Field(None, max_length=1)
    header: bool | None = None
    names: tuple[str, ...] = ()
    skip_lines: tuple[int, ...] = ()
    check_totals: bool = True
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    year_first: bool | None = None  # of dates such as 23-01-05

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"there is no encoding {encoding!r}") from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _with_tabs(cls, separator: str | None) -> str | None:
        """A tab is hard to type in a shell."""
        return "\t" if separator in ("\\t", "tab") else separator
