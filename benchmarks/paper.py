"""The experiments of Lee et al. (2024) with `preset="paper"`, on three splits of each table."""

from dataclasses import replace

import numpy as np
import polars as pl
import torch
from pytorch_tabnet.tab_model import TabNetClassifier
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from xgboost import XGBClassifier

from benchmarks.harness import Benchmark, Figures, show
from benchmarks.networks import run_network
from benchmarks.tables import WIDE, Split, load_split
from tabgraph import TabGraphClassifier, similarity_graph
from tabgraph.graph.sampling import import_dgl

TABLES = ("yeast", *WIDE, "covertype")
NOISY_TABLES = ("yeast", "brain", "tox171")
LANDMARKS, WIDTH, NOISE = 256, 64, 0.2
OURS = {
    "GCN": {},
    "GCN without contrastive": {"gcn": {"contrastive_weight": 0}},
    **{
        f"GCN on {name}": {"graph": {"sparsifier": name}}
        for name in ("epsilon", "knn", "mutual_knn")
    },
}
NETWORKS = ("features", "similarities", "both")
benchmark = Benchmark("paper", __doc__)


class Gat(nn.Module):
    """Two layers of DGL's graph attention, with four heads, over each row's ten nearest."""

    def __init__(self, x: np.ndarray, classes: int) -> None:
        super().__init__()
        dgl, self.nodes = import_dgl(), torch.from_numpy(x)
        from dgl.nn import GATConv

        rows, neighbours = similarity_graph(x, 10).nonzero()
        self.graph = dgl.graph((neighbours, rows), num_nodes=len(x)).add_self_loop()
        self.first, self.second = GATConv(x.shape[1], WIDTH // 4, 4), GATConv(WIDTH, classes, 4)

    def forward(self, rows: np.ndarray) -> Tensor:
        hidden = self.first(self.graph, self.nodes).flatten(1).relu()
        return self.second(self.graph, hidden).mean(1)[rows]


def corrupted(split: Split, noise: str, seed: int) -> Split:
    """Standardise; then turn a fifth of the columns, training rows or training labels to noise."""
    random, target = np.random.default_rng(seed), split.target.copy()
    x = split.features.to_numpy()
    x = StandardScaler().fit(x[split.train]).transform(x).astype(np.float32)
    rows = random.choice(split.train, int(NOISE * len(split.train)), replace=False)
    if noise == "feature":
        columns = random.choice(x.shape[1], int(np.ceil(NOISE * x.shape[1])), replace=False)
        x[:, columns] = random.normal(size=(len(x), len(columns)))
    elif noise == "row":
        x[rows] = random.normal(size=(len(rows), x.shape[1]))
    elif noise == "label":
        target[rows] = random.permutation(target[rows])
    return replace(split, features=pl.DataFrame(x, orient="row"), target=target)


def run_gcn(split: Split, seed: int, settings: Figures) -> Figures:
    estimator = TabGraphClassifier("gcn", "paper", seed, settings=settings)
    model = estimator.fit(*split.rows(split.train), eval_set=split.rows(split.valid)).model_
    rows, labels = (
        model.encoder.encode_features(split.features[split.test]),
        split.target[split.test],
    )
    with torch.no_grad():
        states = model.members["gcn"].network.states(model.graph.links(rows), model.graph)
    # As a share of all variance, since each layer has a scale of its own.
    within = {
        f"within_class_{layer}": float(
            sum(
                state[labels == c].var(0, correction=0).sum() * (labels == c).mean()
                for c in set(labels)
            )
            / state.var(0, correction=0).sum()
        )
        for layer, state in enumerate(states)
    }
    return split.score(model.predictions(rows), split.test) | within


def run_peer(split: Split, seed: int, method: str) -> Figures:
    x, classes = split.features.to_numpy(order="c", writable=True), int(split.target.max() + 1)
    train, valid = ((x[rows], split.target[rows]) for rows in (split.train, split.valid))
    torch.manual_seed(seed)
    if method == "XGBoost":
        share = 0.8 if x.shape[1] < 100 else 0.1
        model = XGBClassifier(n_estimators=500, learning_rate=0.15, colsample_bytree=share)
        model.set_params(early_stopping_rounds=15).fit(*train, eval_set=[valid], verbose=False)
        return split.score(model.predict_proba(x[split.test]), split.test)
    if method == "TabNet":
        model = TabNetClassifier(seed=seed, verbose=0)
        model.fit(*train, [valid], max_epochs=40, patience=10, batch_size=512, drop_last=False)
        return split.score(model.predict_proba(x[split.test]), split.test)
    if method == "GAT":
        nodes = np.sort(np.concatenate([split.train, split.valid, split.test]))
        network = Gat(x[nodes], classes)
        return run_network(
            network,
            lambda rows: network(np.searchsorted(nodes, rows)),
            split,
            batch=len(nodes),
            epochs=100,
            patience=15,
            rate=0.01,
        )
    squares = euclidean_distances(x, x[split.train[:LANDMARKS]], squared=True)
    similarities = np.exp(-squares / np.median(squares[split.train]))
    similarities = StandardScaler().fit(similarities[split.train]).transform(similarities)
    parts = {"features": [x], "similarities": [similarities], "both": [x, similarities]}[method]
    inputs = torch.from_numpy(np.hstack(parts))
    network = nn.Sequential(
        *(nn.Linear(inputs.shape[1], 2 * WIDTH), nn.ReLU()),
        *(nn.Linear(2 * WIDTH, 2 * WIDTH), nn.ReLU()),
        nn.Linear(2 * WIDTH, classes),
    )
    return run_network(
        network, lambda rows: network(inputs[rows]), split, batch=128, epochs=60, patience=10
    )


def run(table: str, seed: int, method: str, noise: str) -> Figures:
    split = load_split(benchmark.data, table, seed, 15_000 if table == "covertype" else None)
    split = corrupted(split, noise, seed)
    return run_gcn(split, seed, OURS[method]) if method in OURS else run_peer(split, seed, method)


for seed in range(3):
    for table in TABLES:
        ours = [*OURS][:2] if table == "covertype" else OURS  # the sparsifiers on small tables only
        for method in (*ours, *NETWORKS, "XGBoost", "TabNet", "GAT"):
            benchmark.measure(run, table=table, seed=seed, method=method, noise="none")
    for table in NOISY_TABLES:
        for noise in ("feature", "row", "label"):
            for method in ("GCN", *NETWORKS):
                benchmark.measure(run, table=table, seed=seed, method=method, noise=noise)

means = benchmark.means(["noise", "method", "table"], spread=["accuracy", "macro_f1"])
clean = means.filter(noise="none")
for score in ("accuracy", "macro_f1"):
    text = pl.format("{} ± {}", *((100 * pl.col(name)).round(1) for name in (score, f"{score}_sd")))
    show(clean.with_columns(text.alias(score)).pivot("table", index="method", values=score))
noisy = means.filter(
    pl.col("method").is_in(["GCN", *NETWORKS]), pl.col("table").is_in(NOISY_TABLES)
)
show(noisy.pivot("noise", index="method", values="accuracy", aggregate_function="mean"))
show(clean.filter(method="GCN").select("table", "^within_class.*$"))
