"""Each contender's scores with their uncertainty, and what they say of the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import t as student

from tabgraph.model.comparison import Comparison
from tabgraph.report.figures import Quality, Table, Tile
from tabgraph.report.wording import decimals, number, title_of

DRAWS = 30
DRAWN_ROWS = 10_000
# These all end at 1. Any other metric is a loss.
HIGHER_IS_BETTER = {
    "accuracy",
    "macro_f1",
    "roc_auc",
    "pr_auc",
    "r2",
    "hit_rate_at_10",
    "ndcg_at_10",
}

Scorer = Callable[[str, np.ndarray], dict[str, float]]


@dataclass(frozen=True)
class Scoreboard:
    """The first contender is the model. All are scored on the same rows, and the same draws."""

    values: dict[str, dict[str, float]]
    draws: dict[str, list[dict[str, float]]]
    stretch: float  # from the deviation over draws to half of a 95% interval

    @classmethod
    def measure(cls, score: Scorer, contenders: Sequence[str], groups: np.ndarray) -> Self:
        """`score(contender, positions)` is taken on all rows, and on random subsets of groups.

        A score on m of n groups varies around that on all with (n - m) / m times the variance
        that is wanted, so a large table needs only small subsets.
        """
        distinct, group = np.unique(groups, return_inverse=True)
        units, random = len(distinct), np.random.default_rng(0)
        size = max(1, min(units // 2, units * DRAWN_ROWS // len(groups)))
        subsets = [
            np.flatnonzero((random.permutation(units) < size)[group])
            for _ in range(DRAWS if units > 3 else 0)
        ]
        stretch = np.sqrt(size / (units - size)) * student.ppf(0.975, units - 1) if subsets else 0
        return cls(
            {name: score(name, np.arange(len(groups))) for name in contenders},
            {name: [score(name, subset) for subset in subsets] for name in contenders},
            float(stretch),
        )

    @property
    def model(self) -> str:
        return next(iter(self.values))

    def margin(self, score: str, contender: str) -> float:
        """Half the 95% interval of a score. NaN if unknown."""
        drawn = self._drawn(contender, score)
        drawn = drawn[np.isfinite(drawn)]
        return float(self.stretch * drawn.std(ddof=1)) if len(drawn) > 2 else np.nan

    def table(self) -> Table:
        scores, rows, bold = list(self.values[self.model]), [], []
        for row, contender in enumerate(self.values):
            texts = (" ".join(self._texts(score, contender)) for score in scores)
            rows.append([title_of(contender), *texts])
            bold += [(row, 1 + i) for i, score in enumerate(scores) if self._best(score, contender)]
        header = [f"{title_of(s)} {'↓' if s not in HIGHER_IS_BETTER else '↑'}" for s in scores]
        return Table(["", *header], rows, bold=bold)

    def quality(self, measure: str, rows: str, **compared: Comparison) -> Quality:
        """Judge by the gate's own test: against the baseline, given first, and then any rival."""
        (floor, first), *rivals = compared.items()
        beaten = {"constant": "a constant guess", "popularity": "the most popular items"}[floor]
        if first.standing == "better":
            tone, answer = "good", f"Clearly better than {beaten}"
            for rival, found in rivals:
                words = {"better": "and ahead of", "worse": "but behind"}
                answer += (
                    f", {words.get(found.standing, 'and level with')} {title_of(rival).lower()}"
                )
                tone = "fair" if found.standing == "worse" else tone
        elif first.standing == "unknown":
            tone, answer = "fair", "Too few held-out rows to tell"
        else:
            tone, answer = "bad", f"No: it is not clearly better than {beaten}"
        evidence = f"Compared side by side, by {measure}, on {rows}."
        if first.is_rough:
            tone = "fair"
            evidence += " With so few, every score here is rough."
        return Quality(tone, f"{answer}.", evidence, self._tiles([*compared][::-1]))

    def _tiles(self, references: list[str]) -> list[Tile]:
        return [
            Tile(
                title_of(score) + (" (lower is better)" if score not in HIGHER_IS_BETTER else ""),
                *self._texts(score, self.model),
                [(title_of(name), self._texts(score, name)[0]) for name in references],
            )
            for score in self.values[self.model]
        ]

    def _texts(self, score: str, contender: str) -> tuple[str, str]:
        value, margin = self.values[contender][score], self.margin(score, contender)
        places = decimals(self.values[self.model][score], 3)
        if score in HIGHER_IS_BETTER:
            places = 4 if self.margin(score, self.model) < 0.002 else 3

        def text(amount: float) -> str:
            return f"{amount:z,.{places}f}" if places < 8 and abs(amount) < 1e12 else number(amount)

        return text(value), f"± {text(margin)}" if margin > 0 else ""

    def _best(self, score: str, contender: str) -> bool:
        choose = min if score not in HIGHER_IS_BETTER else max
        return self.values[contender][score] == choose(v[score] for v in self.values.values())

    def _drawn(self, contender: str, score: str) -> np.ndarray:
        return np.array([draw.get(score, np.nan) for draw in self.draws[contender]])
