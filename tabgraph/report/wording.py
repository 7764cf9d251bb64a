"""Names and numbers as a reader wants them."""

import math

import numpy as np

from tabgraph.config.models import variant_of
from tabgraph.data.metrics import find_metric
from tabgraph.members.registry import MEMBERS

NAMES = {
    "blend": "Blend (this model)",
    "model": "This model",
    "recommend": "This model",
    "yardstick": "Quick boosted trees",
    "constant": "Constant guess",
    "popularity": "Most popular items",
    "precision": "Precision",
    "recall": "Recall",
    "hit_rate_at_10": "Hit rate at 10",
    "ndcg_at_10": "NDCG at 10",
    "log_rank": "Mean log rank",
}


def title_of(name: str) -> str:
    """What a contender or a metric is called on the page."""
    if metric := find_metric(name):
        return capitalised(metric.title)
    kind, number = variant_of(name)
    if kind not in MEMBERS.names():
        return NAMES.get(name, name)
    return MEMBERS[kind].title + (f" {number}" if number > 1 else "")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def number(value: float, digits: int = 3) -> str:
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{decimals(value, digits)}f}"


def decimals(value: float, digits: int) -> int:
    """How many decimals show this many significant digits of the value."""
    return max(0, digits - 1 - math.floor(math.log10(abs(value)))) if abs(value) > 0 else digits


def percent(share: float) -> str:
    """One decimal, and two where rounding would claim all or none."""
    return f"{share:.{2 if 0 < min(share, 1 - share) < 0.001 else 1}%}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.1f} min"


def cell(value: object) -> str:
    """A label or a target's value."""
    if isinstance(value, float):
        return np.format_float_positional(value, 6, fractional=False, trim="-")
    return "" if value is None else str(value)
