"""The column to predict: its task, its labels, and their codes."""

import re
from collections import defaultdict
from functools import cached_property

import numpy as np
import polars as pl

from tabgraph.config.data import DataSettings, Kind, Task
from tabgraph.config.read import ReadSettings
from tabgraph.config.section import Section
from tabgraph.data.features import as_floats
from tabgraph.data.names import listed
from tabgraph.data.values.spelling import Spelling
from tabgraph.data.values.survey import survey
from tabgraph.data.values.text import (
    MISSING,
    TRUTH,
    CellError,
    are_booleans,
    as_text,
    canonical_text,
    case_matters,
    folded_text,
    na_is_code,
)
from tabgraph.errors import InputError

MOST_CLASSES = 1_000
FEW_NUMBERS = 20
_CODE = re.compile(r"-1|-9|-?([789])\1+|-[1-9]00+")


class Target(Section):
    name: str
    task: Task
    labels: tuple[bool | int | float | str, ...] = ()
    notes: tuple[str, ...] = ()
    exact: bool = False  # whether labels that differ only in letter case are different classes
    verbatim: bool = False  # whether labels are taken as given, with no spelling merged or missing
    missing_codes: tuple[float, ...] = ()
    spelling: Spelling = Spelling(type="number")

    def encode(self, series: pl.Series) -> np.ndarray:
        """Each row's class index or value; NaN if it is missing, or a label never seen."""
        if self.task == "regression":
            return _values(series, self.spelling, self.missing_codes)
        series = _plain(series)
        distinct = series.drop_nulls().unique()
        if distinct.is_empty():
            return np.full(len(series), np.nan)
        indexes = [self._indexes.get(key) for key in self._keys(distinct)]
        coded = series.replace_strict(distinct, indexes, default=None, return_dtype=pl.Float64)
        return coded.to_numpy(writable=True)

    def decode(self, indexes: np.ndarray) -> pl.Series:
        labels = pl.Series(self.labels).gather(np.asarray(indexes, np.int64))
        return labels.alias(self.name)

    def _keys(self, labels: pl.Series) -> list[str | None]:
        return as_text(labels).to_list() if self.verbatim else _keys(labels, self.exact)

    @cached_property
    def _indexes(self) -> dict[str | None, int]:
        keys = self._keys(pl.Series(self.labels))
        indexes = {key: index for index, key in enumerate(keys)}
        if len(keys) == 2 and are_booleans(map(str, keys)):
            by_truth = {TRUTH[str(key)]: index for key, index in indexes.items()}
            indexes.update((word, by_truth[truth]) for word, truth in TRUTH.items())
        return indexes


def infer_target(series: pl.Series, data: DataSettings) -> Target:
    """Work out the task and labels. Codes for missing are doubted only if the task is not given."""
    name, codes = series.name, data.missing_codes or ()
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
        raise InputError(f"The target {name!r} must hold numbers or labels, not {series.dtype}.")
    if series.dtype == pl.Enum and data.task == "classification":
        return _given_classes(series)
    series, kind = _plain(series), data.kinds.get(name)
    task = data.task or ("classification" if kind in ("category", "code", "boolean") else None)
    spelling = Spelling(type="number")
    if series.dtype == pl.String and task != "classification":
        spelling = _spelling(series.alias(name), task)
    task_notes: tuple[str, ...] = ()
    if series.dtype.is_numeric() or (task != "classification" and not spelling.is_words):
        values = _values(series.alias(name), spelling, codes)
        values = values[~np.isnan(values)]
        if np.isinf(values).any():
            raise InputError(f"The target {name!r} has infinite values.")
        distinct, counts = np.unique(values, return_counts=True)
        _check_varies(name, distinct[:2].tolist())
        if data.task is None:
            check_missing_codes(name, values, data)
        if (task or _task(distinct, counts)) == "regression":
            return Target(name=name, task="regression", missing_codes=codes, spelling=spelling)
        if task is None and len(distinct) > 2:
            task_notes = (
                f"The {len(distinct)} values of {name!r} are taken as classes; "
                "data.task=regression predicts them as a number.",
            )
    return _classes(name, series, kind == "code", codes, task_notes)


def check_missing_codes(name: str, values: np.ndarray, data: DataSettings) -> None:
    if data.missing_codes is None and (code := likely_missing_code(values)) is not None:
        raise InputError(
            f"The target {name!r} is {code} in {np.sum(values == code):,} rows, far from its other "
            f"values, like a code for missing. Set data.missing_codes to [{code}] if it is one, "
            "or to [] if it is a real value."
        )


def likely_missing_code(values: np.ndarray) -> int | None:
    """A value such as -200 or 9999 that stands alone at one end of the rest."""
    values = values[np.isfinite(values)]
    for end in (values.min(), values.max()) if len(values) >= 20 else ():
        if end % 1 or not _CODE.fullmatch(str(int(end))):
            continue
        rest = values[values != end]
        if not len(rest) or rest.min() == rest.max():
            continue
        gaps, repeats = np.abs(rest - end), len(values) - len(rest)
        varied = len(np.unique(rest[:100_000])) > FEW_NUMBERS
        if varied and repeats >= 3 and end < 0 <= rest.min():
            return int(end)
        spread = np.quantile(gaps, 0.25) - gaps.min() if varied else np.ptp(rest)
        if abs(end) >= 99 and gaps.min() > 5 * spread > 0 and (repeats > 1 or abs(end) >= 999):
            return int(end)
    return None


def _task(distinct: np.ndarray, counts: np.ndarray) -> Task:
    """Classes are two values, a few whole numbers that repeat, or 1..n in like numbers."""
    whole = not (distinct % 1).any()
    few = len(distinct) <= FEW_NUMBERS and counts.mean() >= 3
    numbered = distinct[0] in (0, 1) and np.ptp(distinct) + 1 == len(distinct) <= 50
    balanced = 10 <= counts.min() >= counts.max() / 2
    classes = len(distinct) == 2 or (whole and (few or (numbered and balanced)))
    return "classification" if classes else "regression"


def _given_classes(series: pl.Series) -> Target:
    """The values of an Enum are classes by declaration."""
    labels = sorted(_plain(series).drop_nulls().unique())
    _check_varies(series.name, labels)
    _check_classes(series.name, len(labels))
    return Target(name=series.name, task="classification", labels=tuple(labels), verbatim=True)


def _classes(
    name: str, series: pl.Series, exact: bool, codes: tuple[float, ...], notes: tuple[str, ...]
) -> Target:
    counts = series.drop_nulls().value_counts().sort(["count", "label"], descending=[True, False])
    _check_classes(name, len(counts) // 10)  # before any work for each label
    labels = counts["label"]
    texts = canonical_text(labels).fill_null("").to_list()
    exact = exact or case_matters(texts)
    absent = {"", *as_text(pl.Series(codes, dtype=pl.Float64)), *(() if exact else MISSING)}
    if "NA" in texts and na_is_code(set(texts) - {""}):
        absent.discard("NA")
        notes += (f"'NA' is taken as a class of {name!r}; list it in read.missing if it is not.",)
    labels = labels.filter(pl.Series([text not in absent for text in texts], dtype=pl.Boolean))
    keys = _keys(labels, exact)
    truths = are_booleans(map(str, keys))
    spellings = defaultdict(list)
    for key, label in zip(keys, labels, strict=True):
        spellings[TRUTH[str(key)] if truths else key].append(label)
    chosen = sorted(same[0] for same in spellings.values())
    _check_varies(name, chosen)
    _check_classes(name, len(chosen))
    notes += tuple(
        f"In {name!r}, {listed(same[1:])} and {same[0]!r} are merged as {same[0]!r}."
        for same in spellings.values()
        if len(same) > 1
    )
    return Target(name=name, task="classification", labels=tuple(chosen), notes=notes, exact=exact)


def _keys(labels: pl.Series, exact: bool) -> list[str | None]:
    """What the spellings of one label share. A final full stop is a spelling too."""
    kept = canonical_text(labels)
    if exact:
        return kept.to_list()
    keys = folded_text(labels).fill_null(kept)
    return keys.str.replace(r"(\w)\.$", "$1").str.replace_all(r"\s+", " ").to_list()


def _plain(series: pl.Series) -> pl.Series:
    """Labels in a type that JSON keeps."""
    series = series.alias("label")
    if series.dtype.is_decimal():
        return series.cast(pl.Float64)
    return series if series.dtype.is_numeric() or series.dtype == pl.Boolean else as_text(series)


def _spelling(series: pl.Series, task: Task | None) -> Spelling:
    kind: Kind | None = "number" if task == "regression" else None
    found = survey(series.to_frame().lazy(), {series.name: kind}, ReadSettings())[series.name]
    return found.widened() if found.dtype.is_numeric() else Spelling(type="text")


def _values(series: pl.Series, spelling: Spelling, codes: tuple[float, ...]) -> np.ndarray:
    if not (series.dtype.is_numeric() or series.dtype == pl.Boolean):
        try:
            series = spelling.read(as_text(series))
        except CellError as error:
            raise CellError(error.column, error.value, "but regression needs numbers") from None
    values = as_floats(series)
    return np.where(np.isin(values, codes), np.nan, values)


def _check_varies(name: str, values: list[object]) -> None:
    if not values:
        raise InputError(f"The target {name!r} has no values.")
    if len(values) == 1:
        raise InputError(
            f"The target {name!r} is constant: with one class or value, {values[0]!r:.60}, "
            "there is nothing to learn."
        )


def _check_classes(name: str, classes: int) -> None:
    if classes > MOST_CLASSES:
        raise InputError(
            f"The target {name!r} has more than the limit of {MOST_CLASSES:,} classes. "
            "If it is a quantity, set data.task=regression."
        )
