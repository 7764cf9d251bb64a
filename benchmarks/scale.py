"""The flow on large Criteo-shaped tables. The largest gets one Table2Graph epoch and no GCN."""

from benchmarks.commands import command, fresh_home, logged
from benchmarks.harness import Benchmark, Figures, show
from benchmarks.synthetic import write_clicks

ONE_EPOCH = ("--model", "table2graph", "--set", "table2graph.epochs=1")
OPTIONS = {500_000: (), 5_000_000: (), 45_840_617: ONE_EPOCH}
benchmark = Benchmark("scale", __doc__)


def run(rows: int) -> Figures:
    with fresh_home() as home:
        table = write_clicks(rows, home / "table")
        options = ("--target", "label", "--name", "clicks", *OPTIONS[rows])
        return command("train", "train", table, *options) | logged("clicks")


for rows in OPTIONS:
    benchmark.measure(run, rows=rows)
show(benchmark.means(["rows"]).transpose(include_header=True))
