"""Which rows train, validate and test. A row keeps its side as the table grows or is reordered."""

import numpy as np
import polars as pl

from tabgraph.config.data import DataSettings
from tabgraph.data.encode import Encoder
from tabgraph.data.identity import identities

TRAIN, VALID, TEST = 0, 1, 2


def split(
    digest: np.ndarray,
    group: np.ndarray,
    time: np.ndarray,
    target: np.ndarray,
    classes: bool,
    data: DataSettings,
) -> np.ndarray:
    """Each row's side: by time if there is one, else by a digest of its group, key or features."""
    unit = np.where(group > 0, group, identities(digest, data))
    labelled = ~np.isnan(target)
    if data.time:
        return _split_by_time(unit, time, labelled, data)
    draw = unit / 2.0**64
    side = np.full(len(unit), TRAIN, np.int8)
    side[draw < data.test_share + data.validation_share] = VALID
    side[draw < data.test_share] = TEST

    def move_one_unit(among: np.ndarray, to: int) -> None:
        if among.any():
            side[unit == unit[among].min()] = to

    # A small table, or one of few groups, may draw no row for a side or for a class.
    for wanted in (TEST, VALID) if data.test_share else (VALID,):
        if not (side[labelled] == wanted).any():
            units = [len(np.unique(unit[labelled & (side == s)])) for s in (TRAIN, VALID, TEST)]
            if max(units) > 1:
                move_one_unit(labelled & (side == np.argmax(units)), wanted)
    strata = target if classes else np.where(labelled, 0, np.nan)
    for stratum in np.setdiff1d(strata[labelled], strata[labelled & (side == TRAIN)]):
        move_one_unit(strata == stratum, TRAIN)
    return side


def _split_by_time(
    unit: np.ndarray, time: np.ndarray, labelled: np.ndarray, data: DataSettings
) -> np.ndarray:
    """A group goes by its last row, so that no training row is later than the cut."""
    last = pl.DataFrame({"unit": unit, "time": time}).select(pl.col("time").max().over("unit"))
    when = last.to_series().to_numpy()
    shares = [1 - data.test_share - data.validation_share, 1 - data.test_share]
    train_end, valid_end = np.quantile(when[labelled], shares, method="lower")
    # With few distinct times, a cut may fall on the last of them and leave its side empty.
    times = np.unique(when[labelled])
    if data.test_share:
        valid_end = min(valid_end, times[-2:][0])
    train_end = min(train_end, times[times <= valid_end][-2:][0])
    return (when > train_end).astype(np.int8) + ((when > valid_end) & (data.test_share > 0))


def sides(frame: pl.DataFrame, encoder: Encoder, data: DataSettings) -> np.ndarray:
    """The side that each row of a whole table would get."""
    rows = encoder.encode(frame)
    return split(rows.digest, rows.group, rows.time, rows.target, bool(encoder.classes), data)
