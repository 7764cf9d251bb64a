"""Where rows come from, which limits whose labels they may see."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable


class Origins(NamedTuple):
    id: np.ndarray  # among the stored rows; -1 for a new row
    group: np.ndarray  # 0 for no group
    time: np.ndarray  # NaN for no time

    @classmethod
    def of(cls, ids: np.ndarray) -> "Origins":
        return cls(ids.astype(np.int64), np.zeros(len(ids), np.uint64), np.full(len(ids), np.nan))

    def take(self, which: Any) -> "Origins":
        return Origins(*(field[which] for field in self))


@register_jitable
def may_see(group: Any, time: Any, other_group: Any, other_time: Any) -> Any:
    """The rule against leaks: a row sees no label of its own group, and only earlier ones."""
    return ((group == 0) | (group != other_group)) & ~(other_time >= time)


@register_jitable
def sees_all(group: int, time: float) -> bool:
    """Whether `may_see` holds for every other row, which saves looking those rows up."""
    return group == 0 and np.isnan(time)
