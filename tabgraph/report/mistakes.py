"""Where the model goes wrong: confusion, precision-recall and calibration, or residuals."""

import numpy as np
from sklearn.metrics import precision_recall_curve

from tabgraph.data.metrics import chosen_classes
from tabgraph.data.rows import subset
from tabgraph.model.held_out import HeldOut
from tabgraph.model.model import Model
from tabgraph.report.coverage import coverage_panel
from tabgraph.report.figures import HeatMap, Panel, Table
from tabgraph.report.plots import GREY, Plot, Series, histogram
from tabgraph.report.wording import cell, number, percent

SHOWN_CLASSES = 26
WEAKEST_CLASSES = 10
CURVES = 5
DOTS = 1_500


def mistake_panels(model: Model, held_out: HeldOut) -> list[Panel]:
    rows, outputs = held_out.rows, model.task.predictions(held_out.outputs["blend"])
    if not model.task.classes:
        values = model.task.decode(rows.target).to_numpy()
        return [
            *_residuals(values, outputs[:, 0], model.task.target.name),
            coverage_panel(held_out),
        ]
    names = [cell(label) for label in model.encoder.target.labels]
    truth, chosen = rows.target.astype(int), chosen_classes(outputs, model.threshold)
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (truth, chosen), 1)
    f1 = 2 * counts.diagonal() / (counts.sum(0) + counts.sum(1)).clip(1)
    weakest = [index for index in np.argsort(f1, kind="stable") if counts[index].any()]
    curved = [1] if len(names) == 2 else weakest[:CURVES]
    panels = [
        _confusion(counts, names, held_out.about_threshold),
        _precision_recall(truth, outputs, rows.weight, names, curved),
        _calibration(truth, outputs, rows.weight, names),
    ]
    if len(names) > 2:
        panels.insert(1, _class_table(counts, names, weakest[:WEAKEST_CLASSES]))
    return panels


def _confusion(counts: np.ndarray, names: list[str], about_threshold: str) -> Panel:
    wrong = counts - np.diag(counts.diagonal())
    shown = np.sort(np.argsort(-wrong.sum(0) - wrong.sum(1), kind="stable")[:SHOWN_CLASSES])
    # The root keeps small shares of mistakes visible beside the diagonal.
    shades = np.sqrt(counts / counts.sum(1, keepdims=True).clip(1)) * np.where(wrong, -1, 1)
    cells = np.ix_(shown, shown)
    figure = HeatMap(
        [names[index] for index in shown],
        shades[cells],
        [[f"{count:,}" for count in row] for row in counts[cells]],
        written=len(shown) <= 10,
        across="Predicted",
        down="True",
    )
    caption = "Rows, shaded by their share of the true class. Blue is right and orange is wrong."
    if len(shown) < len(names):
        caption += f" These are the {len(shown)} of {len(names)} classes in the most mistakes."
    return Panel("Confusion", figure, f"{caption} {about_threshold}".strip())


def _class_table(counts: np.ndarray, names: list[str], classes: list[int]) -> Panel:
    rows = []
    for index in classes:
        right, wrong = counts[index, index], counts[index] * (np.arange(len(names)) != index)
        rows.append(
            [
                names[index],
                names[wrong.argmax()] if wrong.any() else "",
                f"{counts[index].sum():,}",
                percent(right / counts[:, index].sum()) if counts[:, index].any() else "",
                percent(right / counts[index].sum()),
            ]
        )
    header = ["Class", "Most mistaken for", "Rows", "Precision", "Recall"]
    return Panel("Weakest classes", Table(header, rows, text_columns=2), "Lowest F1 first.")


def _precision_recall(
    truth: np.ndarray, outputs: np.ndarray, weight: np.ndarray, names: list[str], classes: list[int]
) -> Panel:
    series, recalls = [], np.linspace(0.005, 1, 200)
    for colour, index in enumerate(index for index in classes if (truth == index).any()):
        precision, recall, _ = precision_recall_curve(
            truth == index, outputs[:, index], sample_weight=weight
        )
        # The strictest cut that still reaches each recall.
        cuts = np.searchsorted(-recall, -recalls, side="right") - 1
        series.append(Series(names[index], recalls, precision[cuts], "line", colour))
    if not series:
        return Panel("Precision and recall", None, f"No held-out row is {names[1]!r}.")
    caption = "The weakest classes, each against all others."
    if len(names) == 2:
        caption = f"For finding {names[1]!r}, as the cut on its probability moves."
        chance = np.average(truth, weights=weight)
        series.append(Series("Chance", [0, 1], [chance, chance], "guide", GREY))
    series.append(Series("", [0, 1], [0, 1], "unseen"))
    return Panel("Precision and recall", Plot("Recall", "Precision", series), caption)


def _calibration(
    truth: np.ndarray, outputs: np.ndarray, weight: np.ndarray, names: list[str]
) -> Panel:
    if len(names) == 2:
        said, happened = outputs[:, 1], truth == 1
        titles = f"Probability given to {names[1]!r}", "Share that really are"
    else:
        said, happened = outputs.max(1), outputs.argmax(1) == truth
        titles = "Probability given to the likeliest class", "Share that are right"
    bins = int(np.clip(len(truth) // 50, 2, 10))
    band = np.minimum(said * bins, bins - 1).astype(int)
    total, given, came = (np.bincount(band, weight * part) for part in (1, said, happened))
    kept = np.bincount(band) >= min(10, int(np.bincount(band).max()))
    series = [
        Series("This model", given[kept] / total[kept], came[kept] / total[kept], "marked"),
        Series("Perfect", [0, 1], [0, 1], "guide", GREY),
    ]
    caption = (
        "Under the line, the model gives too high a probability. Bands with fewer than ten rows "
        "are left out."
    )
    return Panel("Calibration", Plot(*titles, series), caption)


def _residuals(truth: np.ndarray, predicted: np.ndarray, target: str) -> list[Panel]:
    residuals, shown = truth - predicted, subset(np.arange(len(truth)), DOTS)
    ends = [predicted[shown].min(), predicted[shown].max()]
    dots = f"{len(shown):,} held-out rows."

    def against_predicted(title: str, values: np.ndarray, perfect: list[float]) -> Plot:
        series = [
            Series("", predicted[shown], values[shown], "faint"),
            Series("Perfect", ends, perfect, "guide", GREY),
        ]
        return Plot(f"Predicted {target}", title, series)

    reach = np.quantile(abs(residuals), 0.99) or 1
    spread = Plot("True − predicted", "Rows", histogram(residuals, np.linspace(-reach, reach, 42)))
    half, most = (number(error) for error in np.quantile(abs(residuals), [0.5, 0.9]))
    return [
        Panel("Predicted and true", against_predicted("True", truth, ends), dots),
        Panel(
            "Residuals",
            against_predicted("True − predicted", residuals, [0, 0]),
            f"{dots} A curve means bias, and a fan that some values are harder than others.",
        ),
        Panel(
            "Size of the errors",
            spread,
            f"Half of the predictions are within {half}, and nine in ten within {most}. "
            "The outer columns also hold everything beyond them.",
        ),
    ]
