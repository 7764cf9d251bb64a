"""Makes `format_1.tar.xz`. It runs only with commit e4f2c97, and the archive is never remade.

PYTHONPATH=CLONE_OF_THAT_COMMIT python make_format_1.py
"""

import os
import shutil
import subprocess
import sys
import tarfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import tabgraph

ROOT = Path("/tmp/format_1")
SMALL = {"gcn": {"width": 16, "members": 2}, "table2graph": {"width": 4, "members": 1}}
NIGHTLY = """name: churn
source: customers.parquet
data: {target: churned, key: id}
preset: fast
gcn: {width: 16, epochs: 15}
table2graph: {width: 4, members: 1}
checks: {loss_tolerance: 0.2}
schedule: {cron: "0 2 * * *", timezone: Europe/Berlin}
"""


def customers(rows):
    spend, visits, plan, day, mood, noise = np.random.default_rng(0).random((rows, 6)).T
    moods = np.array(["pleased with", "unsure about", "angry about"])[(3 * mood).astype(int)]
    risk = spend + visits + (plan < 1 / 3) + noise / 3
    table = {
        "id": [f"c{number}" for number in range(rows)],
        "spend": (100 * spend).round(2),
        "visits": (30 * visits).astype(int),
        "plan": np.array(["trial", "basic", "007"])[(3 * plan).astype(int)],
        "joined": [date(2023, 1, 1) + timedelta(int(700 * share)) for share in day],
        "remark": [f"{words} order {number}" for number, words in enumerate(moods)],
        "churned": np.where(risk > 1.5, "yes", "no"),
    }
    return pl.DataFrame(table), risk


def command(*arguments):
    environment = os.environ | {"TABGRAPH_HOME": str(ROOT / "home")}
    program = [sys.executable, "-m", "tabgraph.cli", *map(str, arguments)]
    subprocess.run(program, cwd=ROOT, env=environment, check=True)


def keep(name, estimator, table, rows):
    """Fit on the first rows. Save the model, the other rows, and its predictions of them."""
    target = table.columns[-1]
    estimator.fit(table[:rows].drop(target), table[target][:rows]).save(ROOT / name)
    table[rows:].write_parquet(ROOT / f"{name}-rows.parquet")
    estimator.model_.predict(table[rows:]).write_parquet(ROOT / f"{name}-predictions.parquet")


def models():
    table, risk = customers(400)
    classifier, regressor = tabgraph.TabGraphClassifier, tabgraph.TabGraphRegressor
    weighted = {"class_weight": "balanced", "threshold_metric": "f1"}
    keep("classifier", classifier(key="id", settings=SMALL, **weighted), table, 300)
    values = table.drop("churned", "remark").with_columns(value=1_000 + 50 * risk)
    keep("regressor", regressor(time="joined", settings=SMALL), values, 300)
    keep("paper", classifier(preset="paper", settings=SMALL), table.drop("remark"), 300)
    genes = np.random.default_rng(0).normal(size=(60, 270)).round(1)
    genes[:, :8] += 2 * (np.arange(60) % 3)[:, None]
    wide = pl.DataFrame(genes).with_columns(tissue=pl.int_range(60) % 3)
    keep("wide", classifier(settings={"gcn": {"width": 8, "members": 1}}), wide, 40)

    users = np.arange(100).repeat(6)
    items = 10 * (users % 3) + np.random.default_rng(0).integers(10, size=len(users))
    small = {"width": 8, "neighbours": 8}
    recommender = tabgraph.ItemGraphRecommender(settings=small).fit(users, items)
    recommender.save(ROOT / "recommender")
    recommender.recommend(k=3).write_parquet(ROOT / "recommender-predictions.parquet")


def store():
    """Versions 1 and 2 are nights, 3 is an update, and 4 is that update without a key."""
    table = customers(2_000)[0]
    (ROOT / "nightly.yaml").write_text(NIGHTLY)
    for rows in (500, 800):
        table[:rows].write_parquet(ROOT / "customers.parquet")
        command("train", "--config", "nightly.yaml")
    table[800:1_000].write_parquet(ROOT / "added.parquet")
    command("update", "churn", "added.parquet")
    command("update", "churn", *(f"--remove-key=c{number}" for number in range(5)))
    table[1_000:].write_parquet(ROOT / "later.parquet")
    for version in range(1, 5):
        out = f"version-{version}-predictions.parquet"
        command("predict", "churn", "later.parquet", "--version", version, "--out", out)
    command("graph", "added.parquet", "--target", "churned", "--k", 3, "--out", "edges")


def without_caches(entry):
    entry.uname = entry.gname = ""
    cached = {"__pycache__", "prefect", "stages"} & set(Path(entry.name).parts)
    return None if cached and ("code" not in entry.name or "__pycache__" in cached) else entry


if __name__ == "__main__":
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir()
    models()
    store()
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz"), "w:xz") as archive:
        archive.add(ROOT, ".", filter=without_caches)
