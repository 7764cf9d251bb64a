"""Whether validation scores hold on later rows and on new groups."""

import numpy as np
import polars as pl

from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.ours import warm_up
from tabgraph import TabGraphClassifier

benchmark = Benchmark("promises", __doc__)


def electricity() -> pl.DataFrame:
    """In time order, with the row number as the time."""
    table = pl.read_parquet(benchmark.data / "electricity.parquet")
    return table.rename({"class": "y"}).with_row_index("unit")


def customers() -> pl.DataFrame:
    """Synthetic: ten like rows for each customer, who has one label that is mostly chance."""
    random = np.random.default_rng(0)
    traits = random.normal(size=(1_500, 6))
    labels = traits[:, 0] + random.logistic(size=len(traits)) > 0
    rows = traits.repeat(10, axis=0) + random.normal(0, 0.1, (15_000, 6))
    return pl.DataFrame(rows).with_columns(y=labels.repeat(10), unit=np.arange(15_000) // 10)


def run(case: str) -> Figures:
    warm_up()
    table = customers() if "group" in case else electricity()
    past, new = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
    features, parameters = past.drop("y"), {"model": "gcn", "preset": "fast"}
    if case in ("time", "group"):
        parameters[case] = "unit"
    else:
        features = features.drop("unit")
    model = TabGraphClassifier(**parameters)
    seconds = timed(lambda: model.fit(features, past["y"]))[1]
    return {
        "valid_accuracy": model.summaries_["assemble"].figures["valid_blend_accuracy"],
        "new_accuracy": model.score(new.drop("y"), new["y"]),
        "fit_seconds": seconds,
    }


for case in ("time", "time not set", "group", "group not set"):
    benchmark.measure(run, case=case)
show(benchmark.means(["case"]))
