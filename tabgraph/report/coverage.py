"""How often a regressor's intervals held the true value."""

import numpy as np

from tabgraph.model.held_out import HeldOut
from tabgraph.model.intervals import SHOWN_COVERAGES
from tabgraph.report.figures import Panel, Table
from tabgraph.report.wording import number, percent


def coverage_panel(held_out: HeldOut) -> Panel:
    if held_out.bounds is None:
        return Panel("Intervals", None, "This model has no intervals.")
    by_level = np.argsort(held_out.outputs["blend"][:, 0], kind="stable")
    overall, *thirds = map(held_out.coverage, [by_level, *np.array_split(by_level, 3)])
    rows = []
    for asked in (round(100 * coverage) for coverage in SHOWN_COVERAGES):
        held = (found.get(f"coverage_{asked}") for found in (overall, *thirds))
        shares = ["" if share is None else percent(share) for share in held]
        rows.append([f"{asked}%", shares[0], number(overall[f"width_{asked}"]), *shares[1:]])
    caption = (
        "The share of true values inside each interval: of all rows, and by thirds of the "
        "predictions. Counts and zeros fall on a bound, so they are held more often than asked."
    )
    if held_out.split == "valid":
        caption += " Each row's interval was calibrated on other rows."
    header = ["Asked", "Held", "Mean width", "Low", "Middle", "High"]
    return Panel("Intervals", Table(header, rows), caption)
