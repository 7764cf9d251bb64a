"""The page of a classifier or a regressor."""

from dataclasses import replace

import numpy as np

from tabgraph.data.dataset import Dataset
from tabgraph.data.names import counted, listed
from tabgraph.pipeline.trained_model import TrainedModel
from tabgraph.report.columns import column_panels
from tabgraph.report.figures import Page, Panel, Quality, Section
from tabgraph.report.mistakes import mistake_panels
from tabgraph.report.rows import health_panels, map_panel, suspects_panel
from tabgraph.report.run import RunFacts
from tabgraph.report.scoreboard import Scoreboard
from tabgraph.report.wording import title_of
from tabgraph.report.yardstick import quick_trees


def tabular_page(trained: TrainedModel, run: RunFacts) -> Page:
    """The page. Its costly parts work on capped samples, so a large table takes little longer."""
    model, data, rows = trained.model, trained.data, trained.held_out.rows
    quality = Quality("fair", "Unknown: no labelled row was held out.", "The table is too small.")
    scored, mistakes = [], []
    if len(rows):
        quality, panel = _scored(trained)
        scored, mistakes = [panel], mistake_panels(model, trained.held_out)
    graph = run.summaries["graph"].figures if model.graph else {}
    sections = [
        Section("Scores", [*scored, *run.learning_curves()]),
        Section("Mistakes", mistakes),
        Section("Columns", column_panels(model, rows)),
        Section("Rows", [map_panel(model, data, rows), *health_panels(model, graph)]),
        Section("Labels", [suspects_panel(model, data)]),
        Section("The run", [run.drift_panel(), run.timings_panel()]),
    ]
    return Page(f"{_subject(data)} {trained.about_fitting}", quality, sections)


def _subject(data: Dataset) -> str:
    encoder, learned = data.encoder, data.learned
    when = f" of {encoder.time_span(learned.time[learned.labelled])}" if encoder.timeline else ""
    kind = f"one of {encoder.task.classes:,} classes" if encoder.task.classes else "a number"
    return (
        f"Predicts {encoder.target.name!r}, {kind}, from "
        f"{counted(len(encoder.used_columns), 'column')}. It learned from "
        f"{counted(len(data.learned.labelled), 'row')}{when}."
    )


def _missed_classes(trained: TrainedModel) -> str:
    """A sentence on the classes, of three or more, that no held-out prediction found."""
    task, held_out = trained.model.task, trained.held_out
    if task.classes < 3:
        return ""
    truth = held_out.rows.target.astype(int)
    found = set(truth[held_out.outputs["blend"].argmax(1) == truth])
    missed = [label for index, label in enumerate(task.target.labels) if index not in found]
    return f"No held-out row of {listed(missed)} was found." if missed else ""


def _scored(trained: TrainedModel) -> tuple[Quality, Panel]:
    model, held_out, rows = trained.model, trained.held_out, trained.held_out.rows
    outputs = {"model": held_out.outputs["blend"]}
    if len(model.members) > 1:
        outputs = {name: held_out.outputs[name] for name in ("blend", *model.members)}
    rival, about_trees = "trees", ""
    if rival not in outputs:
        rival = "yardstick"
        outputs[rival], about_trees = quick_trees(trained.data, held_out)
    shown = replace(held_out, outputs=held_out.outputs | outputs)

    board, judged = (
        Scoreboard.measure(shown.metrics, [*outputs, "constant"], rows.units),
        trained.scored_rows,
    )
    compared, measure = shown.against(rival), shown.measure
    floor = shown.against("constant") if trained.chosen_score else trained.against_baseline
    quality = board.quality(measure, judged, constant=floor, **{rival: compared})
    if missed := _missed_classes(trained):
        tone = "fair" if quality.tone == "good" else quality.tone
        quality = replace(quality, tone=tone, evidence=f"{quality.evidence} {missed}")

    lines = [f"On {judged}. ± is a 95% interval for the choice of rows, and the best is bold."]
    if np.ptp(rows.weight):
        lines.append("Rows count by their weights.")
    shares = (f"{title_of(name)} {share:.0%}" for name, share in model.blend.shares.items())
    lines += [f"Weights in the blend: {', '.join(shares)}.", about_trees]
    return quality, Panel("Held-out scores", board.table(), " ".join(lines), wide=True)
