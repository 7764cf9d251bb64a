import numpy as np
import pytest
from scipy import stats

from tabgraph.model.comparison import Comparison, rank_correlation
from tabgraph.tracking.gate import decide

NOISE = np.random.default_rng(0).normal(0, 0.1, (3, 1_000))


def compared(ours, theirs, groups=None):
    rows = len(ours)
    return Comparison.of(ours, theirs, np.ones(rows), np.arange(rows) if groups is None else groups)


def verdict(challenger, champion, constant=1.0, rows=1_000, groups=None):
    noise = NOISE[:, :rows] - NOISE[:, :rows].mean(1, keepdims=True)
    ours = challenger + noise[0]
    rival = champion and compared(ours, champion + noise[2], groups)
    floor = compared(ours, constant + noise[1], groups)
    return decide(floor, rival, 0.02, measure="loss", baseline="a constant guess")


@pytest.mark.parametrize(
    ("found", "passed", "reason"),
    [
        (verdict(0.5, 0.6), True, "passed"),
        (verdict(0.5, 0.495), True, "passed"),
        (verdict(0.5, 0.45), False, "clearly worse"),
        (verdict(0.5, 0.45, rows=10), True, "passed"),
        (verdict(0.999, 3.0), False, "constant guess"),
        (verdict(0.5, None), True, "passed"),
        (verdict(1.0, None), False, "constant guess"),
        (verdict(1.0, None, rows=20), True, "too little"),
        (verdict(2.0, 0.5, rows=20), False, "constant guess"),
        (verdict(0.5, np.nan), True, "passed"),
        (verdict(0.9999, None, groups=np.zeros(1_000)), True, "too little"),
    ],
)
def test_the_gate_vetoes_only_what_is_clear(found, passed, reason):
    assert found.passed == passed
    assert reason in found.reason


def test_a_small_certain_loss_is_tolerated():
    ours = 0.5 + NOISE[0]
    floor, rival = compared(ours, ours + 0.5), compared(ours, ours - 0.005)
    assert decide(floor, rival, 0.02, measure="", baseline="").passed
    assert not decide(floor, rival, 0, measure="", baseline="").passed


def test_the_standard_error_is_of_paired_rows_and_counts_a_group_once():
    ours, theirs, _ = NOISE
    expected = pytest.approx(stats.sem(ours - theirs, ddof=0))
    assert compared(ours, theirs).error == expected
    assert compared(ours.repeat(5), theirs.repeat(5), np.arange(1_000).repeat(5)).error == expected


def test_the_rank_correlation_is_spearmans():
    ours, theirs = NOISE[0], (NOISE[0] + NOISE[1]).round(1)
    found = rank_correlation(ours[:, None], theirs[:, None])
    assert found == pytest.approx(stats.spearmanr(ours, theirs).statistic)
