"""What a report is told about its run, and the panels that every kind of run has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tabgraph.data.names import listed
from tabgraph.pipeline.steps import Summary
from tabgraph.report.figures import Bar, Bars, Panel
from tabgraph.report.plots import Plot, Series
from tabgraph.report.wording import duration, title_of

NOTABLE_DRIFT = 0.25
SHOWN_COLUMNS = 12
_CURVES = {
    "valid": (
        "Learning curve: validation",
        "The round with the lowest loss is the one that is kept.",
    ),
    "train": (
        "Learning curve: training",
        "A network's training loss has extra terms of its own, so read the shape, not the height.",
    ),
}


@dataclass(frozen=True, kw_only=True)
class RunFacts:
    """What a run did. `summaries` are the plan's steps', and `seconds` the other tasks' times.

    `drift` is each column's population stability index, or None with no champion to compare.
    """

    summaries: Mapping[str, Summary]
    state: str
    reason: str
    version: int | None = None
    drift: Mapping[str, float] | None = None
    seconds: Mapping[str, float] = field(default_factory=dict)
    alerts: Sequence[str] = ()

    @property
    def notes(self) -> list[str]:
        notes = [note for summary in self.summaries.values() for note in summary.notes]
        if drifted := [name for name, index in self._drift if index > NOTABLE_DRIFT]:
            notes.insert(0, f"Drifted since the champion's table: {listed(drifted)}.")
        return [*self.alerts, *notes]

    def learning_curves(self) -> list[Panel]:
        panels = []
        for split, (title, caption) in _CURVES.items():
            curves = {
                title_of(step): values
                for step, summary in self.summaries.items()
                for name, values in summary.curves.items()
                if name.endswith(f"{split}_loss")
            }
            series = [
                Series(name, range(1, len(values) + 1), values, "marked", colour)
                for colour, (name, values) in enumerate(curves.items())
            ]
            if series:
                panels.append(Panel(title, Plot("Round of training", "Loss", series), caption))
        return panels

    @property
    def _drift(self) -> list[tuple[str, float]]:
        return sorted((self.drift or {}).items(), key=lambda column: -column[1])

    def drift_panel(self) -> Panel:
        if not self.drift:
            return Panel("Drift", None, "There was no champion's table to compare this one with.")
        bars = [
            Bar(name, index, f"{index:.3f}", alarming=index > NOTABLE_DRIFT)
            for name, index in self._drift[:SHOWN_COLUMNS]
        ]
        caption = (
            "How far each column has moved from the champion's table, as a population stability "
            f"index. Over {NOTABLE_DRIFT} is notable."
        )
        if len(bars) < len(self.drift):
            caption += f" These are the top {len(bars)} of {len(self.drift):,}."
        return Panel("Drift", Bars(bars, reach=NOTABLE_DRIFT), caption)

    def timings_panel(self) -> Panel:
        seconds = {step: summary.seconds for step, summary in self.summaries.items()}
        seconds = {**self.seconds, **seconds}
        bars = [
            Bar(step, spent, duration(spent))
            for step, spent in sorted(seconds.items(), key=lambda step: -step[1])
        ]
        caption = (
            f"{duration(sum(seconds.values()))} in all. A step that was taken from the cache "
            "shows the time that it took when it ran."
        )
        return Panel("Step timings", Bars(bars), caption)
