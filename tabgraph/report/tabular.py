"""The page of a classifier or a regressor."""

from dataclasses import replace

import numpy as np

from tabgraph.data.dataset import Dataset
from tabgraph.data.rows import Rows
from tabgraph.data.task import scores
from tabgraph.files import load_arrays
from tabgraph.members.trees import boosted_trees
from tabgraph.model.model import Model
from tabgraph.pipeline.assemble import BLENDED_ROWS, TESTED_ROWS
from tabgraph.report.columns import column_panels
from tabgraph.report.figures import Page, Panel, Quality, Section
from tabgraph.report.mistakes import mistake_panels
from tabgraph.report.rows import health_panels, map_panel, suspects_panel
from tabgraph.report.run import RunFacts
from tabgraph.report.scoreboard import Scoreboard
from tabgraph.report.wording import NAMES, counted


def tabular_page(run: RunFacts) -> Page:
    data, assembled = Dataset.load(run.stages["ingest"]), run.stages["assemble"]
    model = Model.load(assembled / "model")
    side, rows = "test", data.test.sample(TESTED_ROWS)
    if not len(rows):
        side, rows = "valid", data.valid.sample(BLENDED_ROWS)

    quality = Quality("fair", "Unknown: no labelled row was held out.", "The table is too small.")
    scored, mistakes = [], []
    if len(rows):
        outputs = load_arrays(assembled / f"{side}_outputs")
        quality, panel = _scored(model, data, rows, side, outputs)
        scored, mistakes = [panel], mistake_panels(model, rows, outputs["blend"].astype(float))
    graph = run.summaries["graph"].figures if model.graph else {}
    sections = [
        Section("Scores", [*scored, *run.learning_curves()]),
        Section("Mistakes", mistakes),
        Section("Columns", column_panels(model, rows)),
        Section("Rows", [map_panel(model, data, rows), *health_panels(model, graph)]),
        Section("Labels", [suspects_panel(model, data)]),
        Section("The run", [run.drift_panel(), run.timings_panel()]),
    ]
    return Page(_subject(data), quality, sections)


def _subject(data: Dataset) -> str:
    encoder = data.encoder
    kind = f"one of {encoder.classes:,} classes" if encoder.classes else "a number"
    return (
        f"Predicts {encoder.target.name!r}, {kind}, from "
        f"{counted(len(encoder.used_columns), 'column')}. Rows: {len(data.train):,} training, "
        f"{len(data.valid):,} validation and {len(data.test):,} test."
    )


def _scored(
    model: Model, data: Dataset, rows: Rows, side: str, saved: dict[str, np.ndarray]
) -> tuple[Quality, Panel]:
    outputs = {"model": saved["blend"]}
    if len(model.networks) > 1:
        outputs = {name: saved[name] for name in ("blend", *model.networks)}
    if trees := boosted_trees(data, rows):
        outputs["trees"] = trees.outputs
    outputs["constant"] = saved["constant"]

    # Scores read no features, and a wide table's would be copied for every draw.
    targets = replace(rows, numbers=rows.numbers[:, :0], codes=rows.codes[:, :0])

    def score(contender: str, which: np.ndarray) -> dict[str, float]:
        drawn = outputs[contender][which].astype(float)
        return scores(drawn, targets[which], model.encoder, model.threshold)

    groups = rows.group if rows.group.any() else rows.position
    board = Scoreboard.measure(score, list(outputs), groups)
    judged = f"{counted(len(rows), 'test row')}, which the model never saw"
    if side == "valid":
        judged = f"{counted(len(rows), 'validation row')}, which tuned the model and so flatter it"
    loss = "log_loss" if model.encoder.classes else "rmse"
    quality = board.quality(loss, "constant", "trees" if trees else None, judged)

    lines = [f"On {judged}. ± is a 95% interval for the choice of rows, and the best is bold."]
    if np.ptp(rows.weight):
        lines.append("Rows count by their weights.")
    if len(model.networks) > 1:
        total = sum(weights.sum() for weights in model.blend.values()) or 1
        lines.append(f"The row graph has {model.blend['gcn'].sum() / total:.0%} of the blend.")
    else:
        lines.append(f"The model is one network: {NAMES[next(iter(model.networks))]}.")
    lines += [trees.description] if trees else []
    return quality, Panel("Held-out scores", board.table(), " ".join(lines), wide=True)
