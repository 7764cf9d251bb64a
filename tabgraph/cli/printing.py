"""Showing users' values in a terminal."""

from typing import TYPE_CHECKING

from rich.console import Console

if TYPE_CHECKING:
    import polars as pl

output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_frame(frame: pl.DataFrame) -> None:
    from rich.table import Column, Table

    filled = [column for column in frame if column.count()]
    if not filled:
        return
    header = (
        Column(
            printable(c.name), justify="right" if c.dtype.is_numeric() else "left", overflow="fold"
        )
        for c in filled
    )
    table = Table(*header, box=None, pad_edge=False)
    for values in zip(*filled, strict=True):
        table.add_row(*map(printable, values))
    output.print(table, "", sep="\n")


def printable(value: object) -> str:
    """A cell's control characters are spelt out, or a terminal would obey them."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
