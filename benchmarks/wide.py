"""Tables of few rows and thousands of columns, by 5-fold cross-validation, repeated twice."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from benchmarks.harness import Benchmark, Figures, show
from benchmarks.tables import WIDE, load_split
from tabgraph import TabGraphClassifier

METHODS = {
    "tabgraph": TabGraphClassifier(),
    "no graph": TabGraphClassifier("gcn", settings={"graph": {"k": 0}}),
    "logistic regression": GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        {"logisticregression__alpha": np.logspace(-2, 3, 6)},
        cv=3,
    ),
    "xgboost": XGBClassifier(
        n_estimators=150, learning_rate=0.1, max_depth=3, colsample_bytree=0.1, max_bin=32
    ),
}
benchmark = Benchmark("wide", __doc__)


def run(table: str, seed: int, method: str) -> Figures:
    split = load_split(benchmark.data, table, seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    scores = cross_val_score(
        METHODS[method], split.features.to_numpy(), split.target, cv=folds, error_score="raise"
    )
    return {"accuracy": scores.mean()}


for seed in range(2):
    for table in WIDE:
        for method in METHODS:
            benchmark.measure(run, table=table, seed=seed, method=method)
show(benchmark.means(["table", "method"]).pivot("table", index="method", values="accuracy"))
