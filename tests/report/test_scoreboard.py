import numpy as np
import pytest

from tabgraph.model.comparison import Comparison
from tabgraph.report.scoreboard import Scoreboard


def board(groups, **losses):
    return Scoreboard.measure(
        lambda name, which: {"log_loss": losses[name][which].mean()}, list(losses), groups
    )


@pytest.mark.parametrize("rows", [400, 100_000])
def test_the_interval_is_that_of_a_mean(rows):
    losses = np.random.default_rng(0).exponential(size=rows)
    margin = board(np.arange(rows), model=losses).margin("log_loss", "model")
    assert margin == pytest.approx(1.96 * losses.std() / rows**0.5, rel=0.3)


def test_copies_within_a_group_do_not_narrow_it():
    losses = np.random.default_rng(0).exponential(size=200)
    copied = board(np.arange(200).repeat(25), model=losses.repeat(25))
    assert copied.margin("log_loss", "model") == pytest.approx(1.96 * losses.std() / 200**0.5, 0.3)


@pytest.mark.parametrize(
    ("rows", "constant", "trees", "answer", "tone"),
    [
        (1_000, 0.1, 0.02, "and ahead of", "good"),
        (1_000, 0.1, 0, "and level with", "good"),
        (1_000, 0.1, -0.02, "but behind", "fair"),
        (1_000, 0, 0, "not clearly better", "bad"),
        (1_000, -0.1, 0, "not clearly better", "bad"),
        (20, 0, 0, "Too few", "fair"),
        (2, 5, 5, "Too few", "fair"),
    ],
)
def test_the_answer_follows_the_paired_differences(rows, constant, trees, answer, tone):
    random = np.random.default_rng(0)
    model, noise = random.exponential(size=rows), random.normal(0, 0.05, rows)
    rival = model + noise - noise.mean()
    rivals, every = {"constant": rival + constant, "yardstick": rival + trees}, np.arange(rows)
    compared = {
        n: Comparison.of(model, theirs, np.ones(rows), every) for n, theirs in rivals.items()
    }
    quality = board(every, model=model, **rivals).quality("log loss", "some rows", **compared)
    assert answer in quality.answer
    assert quality.tone == tone
