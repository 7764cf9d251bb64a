import numpy as np
import pytest
from scipy import stats

from tabgraph.model.comparison import Losses
from tabgraph.tracking.gate import decide

NOISE = np.random.default_rng(0).normal(0, 0.1, (3, 1_000))


def losses(challenger, champion, constant=1.0, rows=1_000, groups=None):
    noise = NOISE[:, :rows] - NOISE[:, :rows].mean(1, keepdims=True)
    group = np.zeros(rows) if groups is None else groups
    return Losses(
        challenger=challenger + noise[0],
        constant=constant + noise[1],
        champion=None if champion is None else champion + noise[2],
        weight=np.ones(rows),
        group=group.astype(np.uint64),
    )


@pytest.mark.parametrize(
    ("given", "passed", "reason"),
    [
        (losses(0.5, 0.6), True, "passed"),
        (losses(0.5, 0.495), True, "passed"),
        (losses(0.5, 0.45), False, "clearly worse"),
        (losses(0.5, 0.45, rows=10), True, "passed"),
        (losses(0.999, 3.0), False, "constant guess"),
        (losses(0.5, None), True, "passed"),
        (losses(1.0, None), False, "constant guess"),
        (losses(1.0, None, rows=20), True, "too few"),
        (losses(0.5, np.nan), True, "passed"),
    ],
)
def test_the_gate_vetoes_only_what_is_clear(given, passed, reason):
    verdict = decide(given, tolerance=0.02)
    assert verdict.passed == passed
    assert reason in verdict.reason


def test_a_small_certain_loss_is_tolerated():
    given = losses(0.5, 0.5)
    certain = Losses(**vars(given) | {"champion": given.challenger - 0.005})
    assert decide(certain, tolerance=0.02).passed
    assert not decide(certain, tolerance=0).passed


def test_the_standard_error_is_of_paired_rows_and_counts_a_group_once():
    given = losses(0.5, 0.45)
    expected = stats.sem(given.challenger - given.champion, ddof=0)
    assert decide(given, 0).metrics["excess_loss_error"] == pytest.approx(expected)
    copies = {name: np.repeat(values, 5) for name, values in vars(given).items() if np.ndim(values)}
    copies["group"] = np.repeat(np.arange(1, 1_001, dtype=np.uint64), 5)
    assert decide(Losses(**copies), 0).metrics["excess_loss_error"] == pytest.approx(expected)
