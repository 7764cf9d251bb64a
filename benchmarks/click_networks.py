"""Table2Graph against the click models of its paper, on one split of Criteo and Creditcard.

Networks come from torchfm and RecBole. Neither has DeepCrossing.
"""

from types import SimpleNamespace

import numpy as np
import polars as pl
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from torchfm import layer
from torchfm.model import afm, dfm, fm, fnn, nfm

from benchmarks.harness import Benchmark, Figures, show
from benchmarks.networks import run_network
from benchmarks.ours import run_tabgraph
from benchmarks.tables import Split, load_split

WIDTH, HIDDEN, DROPOUT = 16, (128, 64), 0.2
OURS = {
    "table2graph": {},
    "fixed graph": {"settings": {"table2graph": {"graph": "complete"}}},
    "paper preset": {"preset": "paper"},
}


class Cin(torch.nn.Module):
    def __init__(self, fields: np.ndarray) -> None:
        super().__init__()
        self.embedding, self.linear = (
            layer.FeaturesEmbedding(fields, WIDTH),
            layer.FeaturesLinear(fields),
        )
        self.cin = layer.CompressedInteractionNetwork(len(fields), (16, 16))

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        return (self.linear(codes) + self.cin(self.embedding(codes))).sigmoid()


class FiGnn(torch.nn.Module):
    """RecBole's Fi-GNN with its default settings, fed with codes instead of its own data sets."""

    def __init__(self, fields: np.ndarray) -> None:
        from recbole.model.context_aware_recommender.fignn import FiGNN
        from recbole.utils import FeatureSource, FeatureType

        super().__init__()
        sizes = {str(field): int(size) for field, size in enumerate(fields)}
        config = {"attention_size": WIDTH, "embedding_size": WIDTH, "n_layers": 2, "num_heads": 2}
        config |= {"hidden_dropout_prob": DROPOUT, "attn_dropout_prob": DROPOUT, "device": "cpu"}
        config |= {"LABEL_FIELD": "label", "numerical_features": [], "double_tower": False}
        dataset = SimpleNamespace(
            fields=lambda source=FeatureSource: list(sizes),
            field2type=dict.fromkeys(sizes, FeatureType.TOKEN),
            num=sizes.get,
        )
        self.network, self.embedding = (
            FiGNN(config, dataset),
            layer.FeaturesEmbedding(fields, WIDTH),
        )

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        return self.network.fignn_layer(self.embedding(codes)).sigmoid()


NETWORKS = {
    "FM": lambda fields: fm.FactorizationMachineModel(fields, WIDTH),
    "DeepFM": lambda fields: dfm.DeepFactorizationMachineModel(fields, WIDTH, HIDDEN, DROPOUT),
    "AFM": lambda fields: afm.AttentionalFactorizationMachineModel(fields, WIDTH, 16, (0, 0)),
    "NFM": lambda fields: nfm.NeuralFactorizationMachineModel(
        fields, WIDTH, HIDDEN, (DROPOUT,) * 2
    ),
    "MLP": lambda fields: fnn.FactorizationSupportedNeuralNetworkModel(
        fields, WIDTH, HIDDEN, DROPOUT
    ),
    "CIN": Cin,
    "Fi-GNN": FiGnn,
}
CLASSICAL = {
    "LR": [LogisticRegression(alpha=alpha, max_iter=300) for alpha in (50, 10, 2)],
    "decision tree": [DecisionTreeClassifier(min_samples_leaf=n, max_depth=8) for n in (20, 200)],
    "random forest": [
        RandomForestClassifier(100, min_samples_leaf=5, max_samples=0.5, n_jobs=-1, random_state=0)
    ],
}
benchmark = Benchmark("click_networks", __doc__)


def as_codes(split: Split) -> np.ndarray:
    """Numbers in 32 quantile bins, and categories seen under 10 times in training pooled."""
    columns = []
    for column in split.features:
        if column.dtype == pl.String:
            counts = column[split.train].drop_nulls().rename("value").value_counts(sort=True)
            known = counts.filter(pl.col("count") >= 10)["value"]
            columns.append(column.replace_strict(known, range(1, len(known) + 1), default=0))
        else:
            edges = np.unique(np.nanquantile(column[split.train], np.linspace(0, 1, 33)[1:-1]))
            columns.append(np.where(column.is_null(), 0, 1 + np.searchsorted(edges, column)))
    return np.stack(columns, axis=1).astype(np.int64)


def run(table: str, method: str) -> Figures:
    split = load_split(benchmark.data, table, 0)
    if method in OURS:
        return run_tabgraph(split, model="table2graph", **OURS[method])
    codes = as_codes(split)
    if method in CLASSICAL:
        x = OneHotEncoder().fit_transform(codes) if method == "LR" else codes
        models = [m.fit(x[split.train], split.target[split.train]) for m in CLASSICAL[method]]
        losses = [split.score(m.predict_proba(x[split.valid]), split.valid)["loss"] for m in models]
        return split.score(models[np.argmin(losses)].predict_proba(x[split.test]), split.test)
    torch.manual_seed(0)
    network, prior = (
        NETWORKS[method](codes.max(0) + 1),
        torch.tensor(split.target[split.train].mean()),
    )
    for module in network.modules():
        if isinstance(module, layer.FeaturesLinear):  # Its default of N(0, 1) is slow to unlearn.
            torch.nn.init.zeros_(module.fc.weight)

    def logits(rows: np.ndarray) -> torch.Tensor:
        odds = network(torch.from_numpy(codes[rows])).reshape(-1).logit(1e-7) + prior.logit()
        return torch.stack([torch.zeros_like(odds), odds], dim=1)

    batch = 256 if len(codes) < 100_000 else 512
    return run_network(network, logits, split, batch=batch, epochs=12, patience=1)


for table in ("criteo", "creditcard"):
    for method in (*OURS, *CLASSICAL, *NETWORKS):
        benchmark.measure(run, table=table, method=method)
show(benchmark.means(["table", "method"]).drop("accuracy", "macro_f1").sort("table", "loss"))
