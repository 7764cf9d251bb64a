"""Reading a clean 1 GB CSV, against polars alone. The files are made in a temporary folder."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Benchmark, Figures, show, timed
from tabgraph import read_table

CHUNK_ROWS = 200_000


def mixed_rows(rng: np.random.Generator) -> pl.DataFrame:
    """Twelve measurements, six counts, five categories, a date and a label."""
    words = pl.Series(["north", "south", "east", "west", "Private", "Self employed"])
    return pl.DataFrame(
        {f"measure{i}": rng.normal(size=CHUNK_ROWS).round(5) for i in range(12)}
        | {f"count{i}": rng.poisson(10**i, CHUNK_ROWS) for i in (0, 1, 2, 3)}
        | {f"amount{i}": rng.integers(0, 10_000, CHUNK_ROWS) for i in range(2)}
        | {f"category{i}": words.gather(rng.integers(0, 6, CHUNK_ROWS)) for i in range(5)}
        | {"day": pl.Series(rng.integers(18_000, 20_000, CHUNK_ROWS)).cast(pl.Date)}
        | {"label": rng.integers(0, 2, CHUNK_ROWS)}
    )


def click_rows(rng: np.random.Generator) -> pl.DataFrame:
    """Mostly text, with gaps in every column: the most work for the checks."""
    hashes = pl.Series([f"{value:08x}" for value in rng.integers(0, 2**32, 50_000)])
    columns = {f"I{i}": rng.geometric(0.05, CHUNK_ROWS) for i in range(13)} | {
        f"C{i}": hashes.gather(rng.zipf(1.2, CHUNK_ROWS) % len(hashes)) for i in range(26)
    }
    gaps = (pl.when(pl.Series(rng.random(CHUNK_ROWS) > 0.1)).then(name) for name in columns)
    return pl.DataFrame({"label": rng.integers(0, 2, CHUNK_ROWS)} | columns).with_columns(gaps)


def write_csv(path: Path, shape: str, megabytes: int) -> None:
    rows = {"mixed": mixed_rows, "clicks": click_rows}[shape](np.random.default_rng(0))
    body = rows.write_csv(include_header=False).encode()
    with path.open("wb") as file:
        file.write(rows.clear().write_csv().encode())
        while file.tell() < megabytes * 1e6:
            file.write(body)


def compare(path: Path) -> Figures:
    """The best of three turns each, taken alternately, in wall and in processor seconds."""
    seconds: dict[str, list[float]] = {}
    for _ in range(3):
        for name, read in (("polars", pl.read_csv), ("tabgraph", read_table)):
            start = time.process_time()
            wall = timed(lambda read=read: len(read(path)))[1]
            seconds.setdefault(f"{name}_cpu", []).append(time.process_time() - start)
            seconds.setdefault(name, []).append(wall)
    best = {name: min(turns) for name, turns in seconds.items()}
    ratios = {"ratio": best["tabgraph"] / best["polars"]}
    return best | ratios | {"cpu_ratio": best["tabgraph_cpu"] / best["polars_cpu"]}


def main() -> None:
    benchmark = Benchmark("reading", __doc__)

    def run(shape: str, megabytes: int) -> Figures:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            write_csv(path, shape, megabytes)
            return compare(path)

    for shape in ("mixed", "clicks"):
        benchmark.measure(run, shape=shape, megabytes=1_000)
    show(benchmark.means(["shape"]))


if __name__ == "__main__":
    main()
