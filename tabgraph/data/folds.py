"""Each row's fold. A row keeps its fold as the table grows or is reordered."""

import numpy as np

from tabgraph.config.data import DataSettings
from tabgraph.errors import InputError

TRAIN, VALID, TEST = 0, 1, 100  # Cross-validation numbers its folds from 1.
BAGGED_ROWS, FEWEST_BAGGED_UNITS, ROWS_FOR_A_COLUMN = 50_000, 120, 10
SHARE, TIME_SHARE = 0.2, 0.1
FEW_VALIDATION_ROWS, MOST_VALIDATION_ROWS = 500, 50_000


def assign_folds(
    units: np.ndarray, time: np.ndarray, strata: np.ndarray, data: DataSettings
) -> np.ndarray:
    """Hold out test rows and `data.folds` folds: by time if there is one, else by `units`.

    A unit is a digest that rows which must stay together share. `strata` are the rows' classes, or
    all 0 for a number, and NaN for no label.
    """
    labelled = ~np.isnan(strata)
    share = validation_share(data, int(labelled.sum()))
    if data.time and np.ptp(time[labelled]):
        folds = _by_time(time, labelled, share, data.test_share)
    else:
        folds = _by_digest(units, strata, share, data.test_share)
    if (count := data.folds or 1) > 1:
        kept = folds != TEST
        distinct = np.unique(time[kept & labelled] if data.time else units[kept])
        if len(distinct) <= count:
            raise InputError(f"{len(distinct)} rows, groups or times cannot make {count} folds.")
        which = np.searchsorted(distinct, (time if data.time else units)[kept], side="right") - 1
        if data.time:  # The folds are the newest spans.
            span = max(1, int(len(distinct) * min(share, 1 / (count + 1))))
            folds[kept] = np.maximum(count - (len(distinct) - 1 - which) // span, TRAIN)
        else:  # A few units are dealt out in turn, or a fold might draw none.
            folds[kept] = 1 + (which if len(distinct) < 20 * count else units[kept]) % count
    return folds


def fold_count(units: np.ndarray, columns: int, data: DataSettings) -> int:
    """How many folds to bag by, given the labelled rows' units. 1 is a single hold-out."""
    if data.folds or data.time or data.validation_share or len(units) > BAGGED_ROWS:
        return data.folds or 1
    if len(np.unique(units)) < max(FEWEST_BAGGED_UNITS, ROWS_FOR_A_COLUMN * columns):
        return 1
    return 6 if len(units) <= 15_000 else 4


def validation_share(data: DataSettings, rows: int) -> float:
    """The share of so many labelled rows that is held out. With a time it is kept short."""
    default = np.clip(FEW_VALIDATION_ROWS / rows, TIME_SHARE, SHARE) if data.time else SHARE
    return data.validation_share or float(min(default, MOST_VALIDATION_ROWS / rows))


def _by_digest(units: np.ndarray, strata: np.ndarray, valid: float, test: float) -> np.ndarray:
    draw, labelled = units / 2.0**64, ~np.isnan(strata)
    folds = np.full(len(units), TRAIN, np.int8)
    folds[draw < test + valid] = VALID
    folds[draw < test] = TEST

    def move_one_unit(among: np.ndarray, to: int) -> None:
        folds[units == units[among].min()] = to

    # A small table, or one of few groups, may draw no row for a fold or for a class.
    for wanted in (TEST, VALID) if test else (VALID,):
        if not (folds[labelled] == wanted).any():
            sizes = {
                f: len(np.unique(units[labelled & (folds == f)])) for f in (TRAIN, VALID, TEST)
            }
            if sizes[largest := max(sizes, key=sizes.__getitem__)] > 1:
                move_one_unit(labelled & (folds == largest), wanted)
    for stratum in np.setdiff1d(strata[labelled], strata[labelled & (folds == TRAIN)]):
        move_one_unit(strata == stratum, TRAIN)
    return folds


def _by_time(time: np.ndarray, labelled: np.ndarray, valid: float, test: float) -> np.ndarray:
    folds = np.full(len(time), TRAIN, np.int8)
    times, total = np.sort(time[labelled]), labelled.sum()
    for fold, share in ((TEST, test), (VALID, valid)):
        if share and times[0] < times[-1]:
            # The fold gets the newest time at least, and leaves the oldest.
            start = times[max(0, len(times) - max(1, round(share * total)))]
            start = max(start, times[times > times[0]][0])
            folds[(time >= start) & (folds == TRAIN)] = fold
            times = times[times < start]
    return folds
