"""Each contender's scores with their uncertainty, and what they say of the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import t as student

from tabgraph.data.metrics import find_metric
from tabgraph.model.comparison import Comparison, subsamples
from tabgraph.report.figures import Quality, Table, Tile
from tabgraph.report.wording import decimals, number, title_of

_SHARES = {"precision", "recall", "hit_rate_at_10", "ndcg_at_10"}

type Scorer = Callable[[str, np.ndarray], dict[str, float]]


@dataclass(frozen=True)
class Scoreboard:
    """The first contender is the model. All are scored on the same rows, and the same draws."""

    values: dict[str, dict[str, float]]
    draws: dict[str, list[dict[str, float]]]
    stretch: float  # from the deviation over draws to half of a 95% interval

    @classmethod
    def measure(cls, score: Scorer, contenders: Sequence[str], groups: np.ndarray) -> Self:
        """`score(contender, positions)` is taken on all rows, and on random subsets of groups."""
        subsets, stretch = subsamples(groups)
        stretch *= student.ppf(0.975, len(np.unique(groups)) - 1) if subsets else 0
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
        header = [f"{title_of(s)} {'↑' if _higher_is_better(s) else '↓'}" for s in scores]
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
                title_of(score) + ("" if _higher_is_better(score) else " (lower is better)"),
                *self._texts(score, self.model),
                [(title_of(name), self._texts(score, name)[0]) for name in references],
            )
            for score in self.values[self.model]
        ]

    def _texts(self, score: str, contender: str) -> tuple[str, str]:
        if score not in self.values[contender]:
            return "", ""
        value, margin = self.values[contender][score], self.margin(score, contender)
        places = decimals(self.values[self.model][score], 3)
        if _higher_is_better(score):
            places = 4 if self.margin(score, self.model) < 0.002 else 3

        def text(amount: float) -> str:
            return f"{amount:z,.{places}f}" if places < 8 and abs(amount) < 1e12 else number(amount)

        return text(value), f"± {text(margin)}" if margin > 0 else ""

    def _best(self, score: str, contender: str) -> bool:
        known = [own[score] for own in self.values.values() if score in own]
        return self.values[contender].get(score) == (max if _higher_is_better(score) else min)(
            known
        )

    def _drawn(self, contender: str, score: str) -> np.ndarray:
        return np.array([draw.get(score, np.nan) for draw in self.draws[contender]])


def _higher_is_better(score: str) -> bool:
    """Such scores all end at 1. Any other is a loss."""
    return metric.higher_is_better if (metric := find_metric(score)) else score in _SHARES
