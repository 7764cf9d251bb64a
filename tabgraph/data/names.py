"""Finding a column by its name, whatever the letter case and spacing."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tabgraph.errors import InputError

MOST_COLUMNS = 25_000


def fold(name: str) -> str:
    return re.sub(r"(?<=.)[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold().strip())


def respellings(present: Sequence[str], wanted: Iterable[str]) -> dict[str, str]:
    """Map present names to the wanted names that they spell otherwise, where only one does."""
    wanted = set(wanted)
    absent = wanted - set(present)
    if not absent:
        return {}
    spare = defaultdict(list)
    for name in present:
        if name not in wanted:
            spare[fold(name)].append(name)
    return {spare[fold(name)][0]: name for name in sorted(absent) if len(spare[fold(name)]) == 1}


def require(present: Sequence[str], wanted: Iterable[str], purpose: str) -> None:
    known = set(present)
    absent = [name for name in wanted if name not in known]
    if not absent:
        return
    by_fold = {fold(name): name for name in present}
    near = [by_fold[name] for name in difflib.get_close_matches(fold(absent[0]), by_fold, n=1)]
    hint = f"Did you mean {near[0]!r}?" if near else f"It has {listed(present)}."
    columns = "column" if len(absent) == 1 else "columns"
    raise InputError(f"The table has no {columns} {listed(absent)} ({purpose}). {hint}")


def listed(names: Sequence[object], most: int = 8, longest: int | None = 60) -> str:
    shown = ", ".join(repr(name)[:longest] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def numbered(position: int) -> str:
    return f"column_{position + 1}"


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"A table has at most {MOST_COLUMNS:,} columns, not {columns:,}.")
