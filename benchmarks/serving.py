"""Scores going out: over HTTP beside `mlflow models serve`, and into PostgreSQL beside Parquet."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from http.client import HTTPConnection

import numpy as np
import polars as pl

from benchmarks.commands import command, fresh_home
from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.servers import postgres, served

CLIENTS, SECONDS = 16, 4
MODELS = {"default": (), "fast": ("--model", "gcn", "--preset", "fast")}
benchmark = Benchmark("serving", __doc__)


def customers(rows: int, seed: int) -> pl.DataFrame:
    """A key, eight numbers, two categories and a label."""
    random = np.random.default_rng(seed)
    numbers, codes = random.normal(size=(8, rows)).round(3), random.integers(4, size=(2, rows))
    odds = numbers[0] * numbers[1] + numbers[2] + (codes[0] == 1) + random.logistic(size=rows) / 2
    names = np.array(["north", "south", "east", "west"])[codes]
    columns = {f"x{place}": column for place, column in enumerate([*numbers, *names])}
    keys = pl.select(pl.format(f"c{seed}-{{}}", pl.int_range(rows))).to_series()
    return pl.DataFrame({"id": keys, **columns, "churned": odds > 0})


@cache
def trained(model: str) -> str:
    customers(2_000, 0).write_parquet(table := home / "table.parquet")
    roles = ("--target", "churned", "--key", "id", "--name", model)
    command("train", "train", table, *roles, *MODELS[model])
    return model


def over_http(model: str, server: str) -> Figures:
    """One row a request: the time of one client, and the pace of many."""
    rows = customers(200, 1).drop("churned").to_dicts()
    bodies = [json.dumps({"dataframe_records": [row]}).encode() for row in rows]
    peer = ("models", "serve", "-m", f"models:/{trained(model)}@champion", "--env-manager", "local")
    with served(server, *(peer if server == "mlflow" else ("serve", model))) as client:

        def ask(seconds: float) -> list[float]:
            """The standard library's client takes the least from the server's cores."""
            times, end = list[float](), time.perf_counter() + seconds
            with closing(HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
                while (start := time.perf_counter()) < end:
                    body = bodies[len(times) % len(bodies)]
                    connection.request(
                        "POST", "/invocations", body, {"Content-Type": "application/json"}
                    )
                    answer = connection.getresponse()
                    assert answer.read() and answer.status == 200
                    times.append(time.perf_counter() - start)
            return times

        ask(1)
        alone = ask(SECONDS / 2)
        with ThreadPoolExecutor(CLIENTS) as pool:
            together, seconds = timed(lambda: np.concatenate([*pool.map(ask, [SECONDS] * CLIENTS)]))
    return {
        "one_row_ms": 1_000 * np.median(alone),
        "requests_a_second": len(together) / seconds,
        "p99_ms_under_load": 1_000 * np.quantile(together, 0.99),
    }


def thousand_rows(model: str) -> Figures:
    """The whole command, by the registered name and by an exported folder."""
    customers(1_000, 2).drop("churned").write_csv(new := home / "new.csv")
    command("export", "export", trained(model), "--out", folder := home / model)
    return {
        f"predict_by_{way}_seconds": np.median([predict(named, new) for _ in range(3)])
        for way, named in {"name": model, "folder": folder}.items()
    }


def million_rows(model: str) -> Figures:
    """The whole command. The second time, a million older scores are replaced."""
    customers(1_000_000, 3).drop("churned").write_parquet(new := home / "million.parquet")
    with postgres() as url:
        table = ("--out", url, "--out-table", "scores")
        return {
            "parquet_seconds": predict(trained(model), new),
            "postgres_seconds": predict(model, new, *table),
            "postgres_again_seconds": predict(model, new, *table),
        }


def predict(model: object, table: object, *out: str) -> float:
    arguments = out or ("--out", str(home / "out.parquet"))
    return command("own", "predict", model, table, *arguments)["own_seconds"]


with fresh_home() as home:
    for model in MODELS:
        for server in ("tabgraph", "mlflow"):
            benchmark.measure(over_http, model=model, server=server)
        benchmark.measure(lambda model, rows: thousand_rows(model), model=model, rows=1_000)
    # The quicker the model, the more the database's share of the time shows.
    benchmark.measure(lambda model, rows: million_rows(model), model="fast", rows=1_000_000)
show(pl.from_dicts(benchmark.records(), infer_schema_length=None))
