"""Where a table lies among the rows of a text file or a sheet: title, header and body."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from tabgraph.config.read import ReadSettings
from tabgraph.data.names import check_width, fold, numbered
from tabgraph.data.schema import Schema
from tabgraph.data.values.text import MISSING, NO_VALUE
from tabgraph.errors import InputError
from tabgraph.io.formats.part import Row

_VALUE = re.compile(r"[-+−($€£]*[.,]?\d[\d.,:/+\-−\s'%)eETZ]*|(?i:true|false)")
_ABSENT = {"", *MISSING, *NO_VALUE}
_LONGEST_TITLE = 30


@dataclass(frozen=True)
class Layout:
    names: list[str]
    positions: list[int]  # of the named columns in a row; the others must be empty
    width: int
    header: list[str] | None
    first_line: int  # of the body
    title: list[int]  # the lines left out above the table


def find_layout(
    head: Sequence[Row], settings: ReadSettings, schema: Schema | None, may_name_rows: bool
) -> Layout:
    """Lay out a table from its first rows, none of them blank."""
    if not head:
        raise InputError("It is empty.")
    lines, rows = [line for line, _ in head], [[cell.strip() for cell in row] for _, row in head]
    check_width(max(map(len, rows)))
    if may_name_rows and _has_row_names(rows):
        rows[0].insert(0, "")
    start = _first_full_row(rows)
    has_header = _has_header(rows[start:], settings, schema)
    if has_header is None:
        raise InputError(
            f"Line {lines[start]} may be the names of the columns or a row of data. "
            "Set read.header to true or false."
        )
    if not has_header:
        # Only a line of words can be a title: a short row of values is a damaged row.
        start = next((i for i in range(start) if any(map(_is_value, rows[i]))), start)
    header, body = rows[start] if has_header else None, rows[start + has_header :]
    usual = Counter(map(len, body)).most_common(1)[0][0] if body else len(rows[start])
    table = [row for row in body if len(row) == usual]
    filled = {i for row in (*table, header or []) for i, cell in enumerate(row) if cell}
    if not header:
        names = _default_names(max(filled) + 1, usual, schema, settings)
        positions = list(range(len(names)))
    elif max(filled) >= len(header):
        raise InputError(
            f"Line {lines[start]} names {len(header)} columns, but line "
            f"{lines[rows.index(table[0])]} has {usual} cells. "
            "Correct it, or set read.separator or read.names."
        )
    elif settings.header is None and _is_second_header(body):
        raise InputError(
            f"Line {lines[start + 1]} looks like a second row of names. Leave it out with "
            "read.skip_lines, or set read.header to true if it is data."
        )
    else:
        # A name in a cell merged over two rows is kept in the upper one.
        above = rows[start - 1] if start and sum(map(bool, rows[start - 1])) > 1 else []
        merged = [name or upper for name, upper in zip_longest(header, above, fillvalue="")]
        positions = sorted(filled)
        names = [" ".join(merged[i].split()) or numbered(i) for i in positions]
    if settings.names and len(settings.names) != len(names):
        raise InputError(
            f"It has {len(names)} columns, not the {len(settings.names)} of read.names."
        )
    return Layout(
        names=_distinct(list(settings.names) or names),
        positions=positions,
        width=max(usual, positions[-1] + 1),
        header=header,
        first_line=lines[start + has_header] if body else lines[-1] + 1,
        title=lines[:start],
    )


def _has_row_names(rows: list[list[str]]) -> bool:
    """Whether each row has a distinct first cell, for which the header has no name."""
    longer = {len(row) for row in rows[1:]} == {len(rows[0]) + 1} and any(r[-1] for r in rows[1:])
    named = all(map(_is_word, rows[0])) and (len(rows[0]) > 1 or rows[0] == ["x"])
    titled = len(rows) > 1 and _names_values(rows[1], _columns(rows[1:]))
    return longer and named and not titled and len({row[0] for row in rows[1:]}) == len(rows) - 1


def _is_second_header(body: list[list[str]]) -> bool:
    """Whether the first row has only words that never recur, over columns of a few labels."""
    cells = [pair for pair in zip(body[0], _columns(body), strict=True) if pair[0]] if body else []
    strange = all(_is_word(cell) and cell not in column for cell, column in cells)
    over_labels = sum(len(column) >= 10 * len(set(column)) > 0 for _, column in cells)
    return strange and over_labels > 1 and body[0] not in body[1:]


def _first_full_row(rows: list[list[str]]) -> int:
    """The header, or the first row of data: what lies above it is narrow, or groups the names."""
    filled = [sum(map(bool, row)) for row in rows]
    typical = sorted(filled)[len(filled) // 2]
    candidates = range(min(len(rows) - 1, _LONGEST_TITLE))
    start = next((i for i in candidates if filled[i] > typical / 2), 0)
    while start + 2 < len(rows):
        row, below = rows[start], rows[start + 1]
        lesser = len(set(row) - {""}) < len(set(below) - {""}) or row[0].startswith("#")
        # Merged cells leave gaps in both rows, each filled by the other.
        lesser |= {(True, False), (False, True)} <= {
            *zip(map(bool, row), map(bool, below), strict=False)
        }
        named = [cell for cell in below if cell]
        words = not any(_is_value(cell) or cell in _ABSENT for cell in named)
        if not (lesser and words and _names_values(below, _columns(rows[start + 1 :]))):
            break
        start += 1
    return start


def _has_header(
    rows: list[list[str]], settings: ReadSettings, schema: Schema | None
) -> bool | None:
    """None if there is no telling."""
    first = rows[0]
    if settings.header is not None:
        return settings.header
    known = settings.names or [column.name for column in (schema.all_columns if schema else ())]
    if 2 * len({*map(fold, known)} & {*map(fold, first)}) >= min(len(known), len(first)) > 0:
        return True
    if schema and known[0] == numbered(0) and known[-1] == numbered(len(known) - 1):
        return False
    columns = _columns(rows)
    words = [(cell, column) for cell, column in zip(first, columns, strict=True) if _is_word(cell)]
    recurring = sum(cell in column for cell, column in words)
    values = [cell for cell in first if _is_value(cell)]
    if not values:
        return bool(words) and (_names_values(first, columns) or 2 * recurring < len(words))
    if _counts_up(values) and not any(_counts_up([*filter(_is_value, row)]) for row in rows[1:3]):
        sure = len(values) >= 5 or values == first == ["0", "1", "2", "3"][: len(first)]
        if sure or int(values[0]) >= 1900 or _names_values(first, columns):
            return True
        return None if not recurring else False
    if _names_values(first, columns):
        return None if recurring else True
    # A word that is not among the few of its column hints at a name, beside names such as 2024.
    labels = [column for _, column in words if len(column) >= 10 * len(set(column)) > 0]
    return None if labels and not recurring else False


def _columns(rows: list[list[str]]) -> list[list[str]]:
    """The cells that are present below each cell of the first row."""
    below = [row for row in rows[1:200] if row != rows[0]]
    return [
        [row[i] for row in below if i < len(row) and row[i] not in _ABSENT]
        for i in range(len(rows[0]))
    ]


def _names_values(row: list[str], columns: list[list[str]]) -> bool:
    """Whether a word stands above a column of numbers or dates."""
    return any(
        _is_word(cell) and cell not in column and sum(map(_is_value, column)) > 0.9 * len(column)
        for cell, column in zip(row, columns, strict=True)
    )


def _counts_up(cells: list[str]) -> bool:
    """Like the names 0, 1, 2 or 2022, 2023, 2024."""
    if len(cells) < 3 or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(cells[:-1] if len(cells) > 5 else cells)}
    return len(steps) == 1 and steps.pop() > 0


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return cell not in _ABSENT and not _is_value(cell)


def _default_names(
    filled: int, length: int, schema: Schema | None, settings: ReadSettings
) -> list[str]:
    """Without a header, a file to predict has the columns of training, with or without target."""
    if filled <= len(settings.names) <= length:
        return list(settings.names)
    if schema is None or schema.all_columns[-1].name != numbered(len(schema.all_columns) - 1):
        return [numbered(i) for i in range(filled)]
    options = [schema.columns, schema.all_columns]
    fitting = [[c.name for c in option] for option in options if filled <= len(option) <= length]
    if not fitting or fitting[0] != fitting[-1][: len(fitting[0])]:
        raise InputError(
            f"It has no header, and its {length} columns do not match the {len(options[0])} of the "
            "model, with or without the target, in just one way. Name them in read.names."
        )
    return fitting[-1]


def _distinct(names: list[str]) -> list[str]:
    """Number the repeats of a name: a, a_2, a_3."""
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        unique = name
        while seen[name] > 1 and unique in taken:
            unique = f"{name}_{seen[name]}"
            seen[name] += unique in taken
        taken.add(unique)
        result.append(unique)
    return result
