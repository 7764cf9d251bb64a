"""Whether a challenger may replace the champion. The gate only vetoes; nothing is tuned on it."""

from dataclasses import dataclass, field, replace

from tabgraph.errors import InputError
from tabgraph.model.comparison import Comparison
from tabgraph.pipeline.steps import Table
from tabgraph.pipeline.trained import Champion, Trained
from tabgraph.tracking.checks import Findings

WAY_ON = "If that is intended, use --accept-changes."


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    metrics: dict[str, float] = field(default_factory=dict)

    def adding(self, *sentences: str) -> Verdict:
        return replace(self, reason=" ".join([self.reason, *sentences]))


def judge(
    trained: Trained, champion: Champion | None, table: Table, findings: Findings, tolerance: float
) -> Verdict:
    """Judge a night's model. Where changes were accepted, the champion is no yardstick."""
    rival, notes = None, []
    if champion and not (findings.accepted and (findings.faults or findings.failing)):
        try:
            rival = trained.against(champion, table)
        except InputError as error:
            if not findings.accepted:
                return Verdict(False, f"It cannot be compared with the champion. {error} {WAY_ON}")
    if champion:
        notes = trained.news(champion.model)
        if rival is None:
            notes.insert(0, "No held-out row compares it fairly with the champion.")
    if (chosen := trained.chosen_score) and not rival and chosen[0] != trained.measure:
        notes.insert(0, "Its {} is {:.4g}.".format(*chosen))
    verdict = decide(
        trained.against_baseline,
        rival,
        tolerance,
        measure=trained.measure,
        baseline=trained.baseline,
        metric=chosen[0] if chosen else None,
    )
    if not verdict.passed and findings.accepted and findings.contradicted:
        # The model that was judged had not yet learned the changed labels, and the published has.
        reason = "Its labels have changed, as accepted, so its held-out rows cannot judge it."
        verdict = Verdict(True, reason, verdict.metrics)
    if not verdict.passed and findings.failing:
        notes.append(findings.failing)
    return verdict.adding(*notes)


def decide(
    floor: Comparison,
    rival: Comparison | None,
    tolerance: float,
    *,
    measure: str,
    baseline: str,
    metric: str | None = None,
) -> Verdict:
    """Veto a model that is no better than the baseline, or clearly worse than the champion.

    The baseline is always compared by the loss, `measure`: a sound model of a rare class may be
    no more accurate than a constant. The champion is compared by `metric`, if there is one.
    """
    if not floor.rows:
        return Verdict(True, "There are no held-out rows to judge it on.", {"rows": 0})
    metrics = {"rows": floor.rows, "challenger_loss": floor.ours, "constant_loss": floor.theirs}
    found = f"{measure} {floor.ours:.4g} on {floor.rows:,} held-out rows"
    if floor.standing in ("level", "worse"):
        reason = f"It is not clearly better than {baseline} ({floor.theirs:.4g}): {found}."
        return Verdict(False, reason, metrics)

    found += f" ({baseline}: {floor.theirs:.4g})"
    if rival:
        verdict = against_champion(rival, tolerance, metric or measure)
        metrics |= verdict.metrics
        if metric:
            metrics |= {
                "challenger_score": rival.ours,
                "champion_score": metrics.pop("champion_loss"),
            }
        if not verdict.passed:
            return replace(verdict, metrics=metrics)
        found += f", and {metric} {verdict.reason}" if metric else f", and {verdict.reason}"
    if floor.standing == "unknown":
        return Verdict(True, f"There is too little to judge it on: {found}.", metrics)
    return Verdict(True, f"It passed the gate: {found}.", metrics)


def against_champion(rival: Comparison, tolerance: float, measure: str) -> Verdict:
    """Veto what is both clearly worse than the champion, and by more than the tolerance."""
    metrics = {"champion_loss": rival.theirs, "shared_rows": rival.rows}
    metrics |= {"excess_loss": -rival.gain, "excess_loss_error": rival.error}
    found = (
        f"{rival.ours:.4g} against the champion's {rival.theirs:.4g} on {rival.rows:,} shared rows"
    )
    if rival.standing == "worse" and -rival.gain > tolerance * rival.their_shortfall:
        return Verdict(False, f"It is clearly worse than the champion: {measure} {found}.", metrics)
    return Verdict(True, found, metrics)
