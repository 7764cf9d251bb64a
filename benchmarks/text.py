"""Default settings on product reviews, 80/20, against tf-idf and against a fit without the text."""

from typing import Any

import numpy as np
import polars as pl
import psutil
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.harness import Benchmark, Figures, show
from benchmarks.ours import warm_up
from tabgraph import TabGraphClassifier

TARGET, TEXTS = "Recommended IND", ["Title", "Review Text"]
benchmark = Benchmark("text", __doc__)


def tf_idf() -> Any:
    """Words and pairs of each text, the other columns one-hot, and a cross-validated penalty."""
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    columns = make_column_transformer(
        *((words, name) for name in TEXTS), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    search = GridSearchCV(
        LogisticRegression(max_iter=1_000),
        {"alpha": [1, 1 / 3, 1 / 10, 1 / 30]},
        scoring="neg_log_loss",
        cv=3,
    )
    return make_pipeline(columns, search)


METHODS = {
    "tf-idf": tf_idf(),
    "tabgraph": TabGraphClassifier(),
    "no text": TabGraphClassifier(settings={"data": {"ignore": TEXTS}}),
}


def cpu_seconds() -> float:
    """Of this process and of its workers, whether those have ended or not."""
    process = psutil.Process()
    return sum(sum(own.cpu_times()[:4]) for own in (process, *process.children(recursive=True)))


def run(method: str) -> Figures:
    table = pl.read_parquet(benchmark.data / "clothing_reviews.parquet")
    X, y = table.drop(TARGET), table[TARGET].to_numpy()
    train, test = train_test_split(np.arange(len(y)), test_size=0.2, random_state=0, stratify=y)
    if method == "tf-idf":
        X = X.fill_null("")
    else:
        warm_up()
    start = cpu_seconds()
    model = METHODS[method].fit(X[train], y[train])
    seconds, predicted = cpu_seconds() - start, model.predict_proba(X[test])[:, 1]
    return {
        "roc_auc": roc_auc_score(y[test], predicted),
        "log_loss": log_loss(y[test], predicted),
        "fit_cpu_seconds": seconds,
    }


for method in METHODS:
    benchmark.measure(run, method=method)
show(benchmark.means(["method"]))
