"""Whether Table2Graph's matrix shows the true interactions of known functions."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.functions import FUNCTIONS, generate
from benchmarks.harness import Benchmark, Figures, show
from tabgraph import TabGraphRegressor

ABLATIONS = {
    "paper": {},
    "paper, λ1 = 0": {"lambda1": 0},
    "paper, λ2 = 0": {"lambda2": 0},
    "paper, λ2 = 0.01": {"lambda2": 0.01},
    "paper, λ3 = 0": {"lambda3": 0},
    "paper, λ3 = 0.01": {"lambda3": 0.01},
}
benchmark = Benchmark("interactions", __doc__)


def run(function: str, seed: int, variant: str) -> Figures:
    x, y, truth = generate(function, seed, variant == "noisy")
    preset = "paper" if variant in ABLATIONS else "default"
    settings = {"table2graph": ABLATIONS.get(variant, {})}
    model = TabGraphRegressor("table2graph", preset, seed, settings=settings).fit(x, y)
    pairs = np.triu_indices(len(truth), 1)
    listed = [truth[int(a[1:]), int(b[1:])] for a, b, *_ in model.interactions_.rows()]
    return {
        "auc": roc_auc_score(truth[pairs], (model.adjacency_ + model.adjacency_.T)[pairs]),
        "true_pairs_listed": sum(listed) / truth[pairs].sum(),
        "false_pairs_listed": float(len(listed) - sum(listed)),
        "valid_r2": model.summaries_["assemble"].figures["valid_blend_r2"],
    }


# Seeds from 200: the defaults were chosen on lower ones.
for variant in ("clean", "noisy"):
    for function in FUNCTIONS:
        benchmark.measure(run, function=function, seed=200, variant=variant)
for seed in range(200, 205):
    benchmark.measure(run, function="F5", seed=seed, variant="clean")
for variant in ABLATIONS:
    benchmark.measure(run, function="F5", seed=200, variant=variant)

means = benchmark.means(["variant", "function"], spread=["auc"])
show(means)
show(means.drop("function", "auc_sd").group_by("variant", maintain_order=True).mean())
