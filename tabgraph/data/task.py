"""How good predictions are. Scores that the rows leave undefined are left out."""

import numpy as np
from sklearn import metrics

from tabgraph.data.encode import Encoder
from tabgraph.data.rows import Rows
from tabgraph.model.blend import chosen_classes


def true_values(rows: Rows, encoder: Encoder) -> np.ndarray:
    """Class indexes, or values in the target's own units."""
    return encoder.decode_values(rows.target)


def row_losses(outputs: np.ndarray, rows: Rows, encoder: Encoder) -> np.ndarray:
    """Each labelled row's log loss, or squared error in the target's own units."""
    truth, outputs = true_values(rows, encoder)[rows.labelled], outputs[rows.labelled]
    if not encoder.classes:
        return (outputs[:, 0] - truth) ** 2
    return -np.log(outputs[np.arange(len(truth)), truth.astype(int)].clip(1e-15))


def constant_outputs(train: Rows, encoder: Encoder, height: int) -> np.ndarray:
    """The best guess that ignores the features."""
    target, weight = train.target[train.labelled], train.weight[train.labelled]
    if not encoder.classes:
        return np.full((height, 1), encoder.decode_values(np.average(target, weights=weight)))
    counts = np.bincount(target.astype(int), weight, encoder.classes) + 0.5 * weight.mean()
    return np.tile(counts / counts.sum(), (height, 1))


def scores(
    outputs: np.ndarray, rows: Rows, encoder: Encoder, threshold: float | None = None
) -> dict[str, float]:
    """Weighted scores of (rows, classes) probabilities or (rows, 1) values."""
    if not len(rows.labelled):
        return {}
    weight = rows.weight[rows.labelled].astype(float)
    loss = np.average(row_losses(outputs, rows, encoder), weights=weight)
    truth, outputs = true_values(rows, encoder)[rows.labelled], outputs[rows.labelled]
    varied = truth.min() < truth.max()
    if not encoder.classes:
        found = {
            "rmse": np.sqrt(loss),
            "mae": np.average(abs(outputs[:, 0] - truth), weights=weight),
        }
        if varied:
            found["r2"] = metrics.r2_score(truth, outputs[:, 0], sample_weight=weight)
    else:
        truth, chosen = truth.astype(int), chosen_classes(outputs, threshold)
        found = {
            "log_loss": loss,
            "accuracy": np.average(chosen == truth, weights=weight),
            "macro_f1": metrics.f1_score(truth, chosen, average="macro", sample_weight=weight),
        }
        if encoder.classes == 2 and varied:
            ranking = {"y_true": truth, "y_score": outputs[:, 1], "sample_weight": weight}
            found["roc_auc"] = metrics.roc_auc_score(**ranking)
            found["pr_auc"] = metrics.average_precision_score(**ranking)
    return {name: float(value) for name, value in found.items()}
