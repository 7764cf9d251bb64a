"""Recommendation: MovieLens-1M against EASE, the ablation of λ1 to λ3, and 100,000 items.

On MovieLens each user's held-out item is ranked against 99 others, and against all unseen items.
The `test` split is the published one. The `validation` split, on which settings are chosen, holds
out a second, random item of each user and never reads a test item.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import scipy.linalg

from benchmarks.harness import Benchmark, Figures, show, timed
from tabgraph import ItemGraphRecommender
from tabgraph.recommend.ranking import ranking_metrics

EASE_RIDGES = (250, 500, 1_000, 2_000)
SHORTENED = {"epochs": 8, "width": 32}
ABLATED = {"lambda1": (1e-5, 1e-3), "lambda2": (1e-2, 1), "lambda3": (0, 1e-2, 1)}


@dataclass(frozen=True)
class Split:
    seen: np.ndarray  # (users, items) booleans
    candidates: np.ndarray  # (users, 100); the held-out item comes first

    def figures(self, scores: np.ndarray, full_ranks: np.ndarray) -> Figures:
        """Ties count against the held-out item, except with its own copy among the published 99."""
        rivals = self.candidates != self.candidates[:, :1]
        sampled = ranking_metrics(1 + ((scores >= scores[:, :1]) & rivals).sum(1))
        full = ranking_metrics(full_ranks)
        return {
            "hr": sampled["hit_rate_at_10"],
            "ndcg": sampled["ndcg_at_10"],
            "all_items_hr": full["hit_rate_at_10"],
            "all_items_ndcg": full["ndcg_at_10"],
        }

    def matrix_figures(self, scores: np.ndarray) -> Figures:
        picked = np.take_along_axis(scores, self.candidates, 1)
        return self.figures(picked, ((scores >= picked[:, :1]) & ~self.seen).sum(1))


@cache
def movielens(data: Path, split: str) -> Split:
    pairs = pl.read_parquet(data / "ml1m_interactions.parquet")
    seen = np.zeros((pairs["user"].n_unique(), pairs["item"].n_unique()), bool)
    training = pairs.filter(~pl.col("is_test"))
    seen[training["user"], training["item"]] = True
    if split == "test":
        test = pl.read_parquet(data / "ml1m_ncf_test.parquet").sort("user")
        return Split(seen, np.column_stack([test["item"], test["negatives"].to_list()]))
    draws, candidates = np.random.default_rng(0), []
    for row in seen:
        item, rivals = draws.choice(np.flatnonzero(row)), np.flatnonzero(~row)
        candidates.append([item, *draws.choice(rivals, 99, replace=False)])
        row[item] = False
    return Split(seen, np.array(candidates))


def ease(split: Split, ridge: float) -> Figures:
    """Steck, 2019: ridge regression of each item on all the others, in closed form."""
    start, seen = time.process_time(), split.seen.astype(np.float32)
    gram = seen.T @ seen + ridge * np.eye(seen.shape[1], dtype=np.float32)
    inverse = scipy.linalg.inv(gram)
    weights = -inverse / inverse.diagonal()
    np.fill_diagonal(weights, 0)
    return {"cpu_seconds": time.process_time() - start} | split.matrix_figures(seen @ weights)


def ours(split: Split, recommender: ItemGraphRecommender) -> Figures:
    start = time.process_time()
    _, seconds = timed(lambda: recommender.fit(*split.seen.nonzero()))
    figures = {"seconds": seconds, "cpu_seconds": time.process_time() - start}
    users, candidates = np.arange(len(split.seen)), split.candidates
    scores = recommender.predict(users.repeat(candidates.shape[1]), candidates.ravel())
    full_ranks = recommender.model_.ranks(pl.Series(users), pl.Series(candidates[:, 0]))
    if recommender.graph:
        weight = pl.col("weight")
        rows = recommender.item_graph_.group_by("target")
        effective = rows.agg(links=weight.sum() ** 2 / (weight**2).sum())
        figures["effective_links"] = effective["links"].median()
    return figures | split.figures(scores.reshape(candidates.shape), full_ranks)


def large_catalogue(items: int) -> Figures:
    """Each user draws 24 items from two of the catalogue's genres of 100 items."""
    draws, users = np.random.default_rng(0), items // 2
    genres = draws.integers(items // 100, size=(users, 2)).repeat(12, axis=1)
    pairs = np.arange(users).repeat(24), (100 * genres + draws.integers(100, size=genres.shape))
    recommender = ItemGraphRecommender(settings={"epochs": 2, "test_share": 0.01})
    _, seconds = timed(lambda: recommender.fit(pairs[0], pairs[1].ravel()))
    cpu_seconds = time.process_time()
    recommender.recommend(np.arange(1_000))
    found = recommender.summary_.figures
    return {
        "distinct_items": found["items"],
        "pairs": found["rows"],
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "users_a_cpu_second": 1_000 / (time.process_time() - cpu_seconds),
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "all_items_hr": found["test_model_hit_rate_at_10"],
        "popularity_hr": found["test_popularity_hit_rate_at_10"],
    }


def main() -> None:
    benchmark = Benchmark("recommendation", __doc__)

    def records(part: str) -> list[Figures]:
        return [record for record in benchmark.records() if record["part"] == part]

    def tuning(part: str, ridge: float) -> Figures:
        return ease(movielens(benchmark.data, "validation"), ridge)

    def variant(part: str, model: str) -> Figures:
        split = movielens(benchmark.data, part)
        if model == "popularity":
            return split.matrix_figures(np.broadcast_to(split.seen.sum(0), split.seen.shape))
        if model == "ease":
            tried = records("ease") or [tuning("ease", r) | {"ridge": r} for r in EASE_RIDGES]
            ridge = max(tried, key=lambda record: record["ndcg"])["ridge"]
            return ease(split, ridge)
        base, _, graph = model.partition("+")
        return ours(split, ItemGraphRecommender(base, graph=bool(graph)))

    def ablation(part: str, change: str) -> Figures:
        name, _, value = change.partition(" ")
        settings = SHORTENED | ({name: float(value)} if value else {})
        split = movielens(benchmark.data, "validation")
        return ours(split, ItemGraphRecommender(settings=settings))

    def scale(part: str, items: int) -> Figures:
        # A process of its own, so that the peak of memory is this case's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(large_catalogue, items).result()

    benchmark.measure(scale, part="scale", items=100_000)
    for ridge in EASE_RIDGES:
        benchmark.measure(tuning, part="ease", ridge=ridge)
    for part in ("validation", "test"):
        for model in ("popularity", "ease", "fism", "fism+graph", "nais", "nais+graph"):
            benchmark.measure(variant, part=part, model=model)
    for change in ("none", *(f"{name} {x}" for name, values in ABLATED.items() for x in values)):
        benchmark.measure(ablation, part="ablation", change=change)
    for part in ("ease", "validation", "test", "ablation", "scale"):
        if found := records(part):
            show(pl.from_dicts(found, infer_schema_length=None))


if __name__ == "__main__":
    main()
