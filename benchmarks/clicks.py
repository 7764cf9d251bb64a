"""Table2Graph against boosted trees on the Criteo sample and Creditcard, five splits each."""

from benchmarks.harness import Benchmark, Figures, show
from benchmarks.ours import run_tabgraph
from benchmarks.tables import load_split
from benchmarks.trees import TREES, run_trees

benchmark = Benchmark("clicks", __doc__)


def run(table: str, seed: int, method: str) -> Figures:
    split = load_split(benchmark.data, table, seed)
    return run_trees(method, split) if method in TREES else run_tabgraph(split, model=method)


for seed in range(5):
    for table in ("criteo", "creditcard"):
        for method in (*TREES, "table2graph"):
            benchmark.measure(run, table=table, seed=seed, method=method)
show(benchmark.means(["table", "method"]).sort("table", "loss"))
