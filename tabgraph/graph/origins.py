"""Where rows come from, which limits whose labels they may see."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from tabgraph.data.rows import Rows


class Origins(NamedTuple):
    id: np.ndarray  # among the stored rows; -1 for a new row
    group: np.ndarray  # 0 for no group
    time: np.ndarray  # NaN for no time
    as_of: np.ndarray  # the time before which it sees labels; NaN for all

    @classmethod
    def of(cls, ids: np.ndarray) -> Origins:
        """Rows of no group and no time."""
        never = np.full(len(ids), np.nan)
        return cls(ids.astype(np.int64), np.zeros(len(ids), np.uint64), never, never)

    @classmethod
    def of_rows(cls, rows: Rows, ids: np.ndarray | None = None) -> Origins:
        """Rows as they are in training. Unless `ids` says otherwise, they are the stored rows."""
        ids = np.arange(len(rows)) if ids is None else ids.astype(np.int64)
        # A prediction sees its group's earlier rows, so with a time column training does too.
        group = rows.group if np.isnan(rows.time[:1]).all() else np.zeros_like(rows.group)
        return cls(ids, group, rows.time, rows.as_of)

    @property
    def is_restricted(self) -> bool:
        """Whether any of the rows may not see some others."""
        return bool(self.group.any() or not np.isnan(self.as_of).all())

    def take(self, which: Any) -> Origins:
        return Origins(*(field[which] for field in self))


@register_jitable
def may_see(group: Any, as_of: Any, other_group: Any, other_time: Any) -> Any:
    """The rule against leaks: a row sees no label of its own group, and only earlier ones."""
    return ((group == 0) | (group != other_group)) & ~(other_time >= as_of)


@register_jitable
def sees_all(group: int, as_of: float) -> bool:
    """Whether `may_see` holds for every other row, which saves looking those rows up."""
    return group == 0 and np.isnan(as_of)
