"""A saved recommender's ranks of a table of pairs."""

from dataclasses import replace

import numpy as np
import polars as pl

from tabgraph.data.names import counted
from tabgraph.data.schema import canonical_text
from tabgraph.errors import InputError
from tabgraph.io.ids import id_columns
from tabgraph.recommend.interactions import Interactions
from tabgraph.recommend.model import Recommender
from tabgraph.recommend.ranking import RANKED_PAIRS, Ranks, ranking_metrics
from tabgraph.recommend.report import scored_panels
from tabgraph.report.evaluation import Evaluation
from tabgraph.report.figures import Section


def evaluate_recommender(model: Recommender, table: pl.LazyFrame) -> Evaluation:
    """Rank a sample of the pairs, each given its user's stored history less those pairs."""
    users, items = id_columns(table, model.user, model.item)
    stored = model.interactions
    all_users, all_items = (
        pl.concat([canonical_text(old), canonical_text(new)])
        for old, new in zip(stored.pairs(), (users, items), strict=True)
    )
    pairs = Interactions.of(all_users, all_items, stored.items)
    listed = Interactions.of(users, items, stored.items).digests()
    if not len(listed):
        raise InputError(f"No row has a {model.user!r}, and a {model.item!r} that the model knows.")
    asked = np.sort(listed)[:RANKED_PAIRS]
    is_asked = np.isin(pairs.digests(), asked)
    given = pairs[~is_asked & np.isin(pairs.digests(), stored.digests())]
    ranks = Ranks.of(pairs[is_asked], given, model)
    learned = np.isin(pairs.digests()[is_asked], stored.digests()[~model.tested])
    quality, panels = scored_panels(
        replace(model, interactions=pairs), ranks, counted(len(asked), "pair")
    )
    return Evaluation(
        metrics=ranking_metrics(ranks.model),
        unseen=ranking_metrics(ranks.model[~learned]) if 0 < learned.sum() < len(asked) else {},
        rows=len(asked),
        learned=int(learned.sum()),
        left_out=int((stored.items.positions(items) < 0).sum()),
        subject=f"Recommends {model.item!r} to {model.user!r}. This is an evaluation on a table.",
        quality=quality,
        sections=[Section("Scores", panels)],
    )
