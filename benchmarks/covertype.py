"""Accuracy and time on all of Covertype, against LightGBM."""

import lightgbm

from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.ours import run_tabgraph
from benchmarks.tables import load_split

OURS = {preset: {"preset": preset} for preset in ("fast", "default", "best")}
OURS["no graph"] = {"model": "gcn", "settings": {"graph": {"k": 0}}}
benchmark = Benchmark("covertype", __doc__)
split = load_split(benchmark.data, "covertype", 0)


def run(method: str) -> Figures:
    if method in OURS:
        return run_tabgraph(split, **OURS[method])
    model = lightgbm.LGBMClassifier(
        n_estimators=400, num_leaves=511, min_child_samples=5, reg_lambda=0.5, verbose=-1
    )
    features = split.features.to_numpy()
    _, fit_seconds = timed(lambda: model.fit(features[split.train], split.target[split.train]))
    predicted, predict_seconds = timed(lambda: model.predict_proba(features[split.test]))
    seconds = {"fit_seconds": fit_seconds, "predict_seconds": predict_seconds}
    return split.score(predicted, split.test) | seconds


for method in ("lightgbm", *OURS):
    benchmark.measure(run, method=method)
show(benchmark.means(["method"]))
