"""Opening a saved model of either kind."""

from pathlib import Path

from tabgraph.model.folder import read_manifest
from tabgraph.model.model import Model
from tabgraph.recommend import model as recommender


def load_model(folder: Path | str) -> Model | recommender.Recommender:
    is_recommender = read_manifest(Path(folder))["kind"] == recommender.KIND
    return (recommender.Recommender if is_recommender else Model).load(folder)
