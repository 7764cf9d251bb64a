"""The page of a recommender."""

import numpy as np
import polars as pl

from tabgraph.data.names import counted
from tabgraph.data.rows import subset
from tabgraph.recommend.model import Recommender
from tabgraph.recommend.ranking import CUTOFF, Ranks, ranking_metrics
from tabgraph.report.figures import Page, Panel, Quality, Section, Table
from tabgraph.report.plots import Plot, Series
from tabgraph.report.run import RunFacts
from tabgraph.report.scoreboard import Scoreboard
from tabgraph.report.wording import NAMES, cell, percent

LONGEST_LIST = 100
SAMPLED_USERS = 1_000
SHOWN_ITEMS = 10


def recommendation_page(model: Recommender, run: RunFacts) -> Page:
    pairs, ranks = model.interactions, Ranks.on_test_pairs(model)
    quality = Quality("fair", "Unknown: no pair was held out.", "The table is too small.")
    scored: list[Panel] = []
    if len(ranks.users):
        judged = f"{counted(len(ranks.users), 'held-out pair')}, which the model never saw"
        quality, scored = scored_panels(model, ranks, judged)
    subject = (
        f"Recommends {model.item!r} to {model.user!r}. {counted(len(pairs), 'pair')} of "
        f"{counted(len(pairs.users), 'user')} and {counted(len(pairs.items), 'item')}."
    )
    sections = [
        Section("Scores", [*scored, *run.learning_curves()]),
        Section("Recommendations", _recommended(model)),
        Section("The run", [run.timings_panel()]),
    ]
    return Page(subject, quality, sections)


def scored_panels(model: Recommender, ranks: Ranks, judged: str) -> tuple[Quality, list[Panel]]:
    """What the ranks say of the model. `judged` names the pairs that they are from."""
    found = {"model": ranks.model, "popularity": ranks.popularity}
    board = Scoreboard.measure(
        lambda contender, which: ranking_metrics(found[contender][which]), list(found), ranks.users
    )
    caption = (
        f"On {judged}. Each item is ranked among all that its user has not seen. ± is a 95% "
        "interval for the choice of users, and the best is bold."
    )
    lengths = np.arange(1, min(LONGEST_LIST, len(model.interactions.items)) + 1)
    series = [
        Series(NAMES[name], lengths, (rank[:, None] <= lengths).mean(0), "line", colour)
        for colour, (name, rank) in enumerate(found.items())
    ]
    curve = Plot("Items recommended", "Hit rate", series)
    return board.quality("log rank", judged, popularity=ranks.compare(ranks.popularity)), [
        Panel("Held-out scores", board.table(), caption, wide=True),
        Panel("Hits by length of list", curve, "How often a list holds the held-out item."),
        _by_history(model, ranks),
    ]


def _by_history(model: Recommender, ranks: Ranks) -> Panel:
    sizes = np.diff(model.interactions.matrix.indptr)[ranks.users]
    band, rows = np.searchsorted(np.quantile(sizes, [0.2, 0.4, 0.6, 0.8]), sizes), []
    for inside in (band == step for step in np.unique(band)):
        ends = dict.fromkeys(f"{size:,}" for size in (sizes[inside].min(), sizes[inside].max()))
        hits = (percent((r[inside] <= CUTOFF).mean()) for r in (ranks.model, ranks.popularity))
        rows.append([" to ".join(ends), f"{inside.sum():,}", *hits])
    header = ["Items in history", "Pairs", NAMES["model"], NAMES["popularity"]]
    return Panel("Hits by length of history", Table(header, rows), f"Hit rate at {CUTOFF}.")


def _recommended(model: Recommender) -> list[Panel]:
    pairs = model.interactions
    users = pairs.users.values.gather(subset(np.arange(len(pairs.users)), SAMPLED_USERS))
    items = pl.concat(model.recommendations(users, CUTOFF)).to_series(1)
    counts = np.bincount(pairs.items.positions(items), minlength=len(pairs.items))
    if not counts.any():
        return []
    having, shown = pairs.matrix.sum(0), np.argsort(-counts, kind="stable")[:SHOWN_ITEMS]
    rows = [
        [
            cell(pairs.items.values[int(item)]),
            percent(counts[item] / len(users)),
            percent(having[item] / len(pairs.users)),
        ]
        for item in shown[counts[shown] > 0]
    ]
    order = np.argsort(-having, kind="stable")
    ends = np.unique(np.linspace(0, len(order), 200).astype(int))
    series = [
        Series(name, ends, np.append(0, np.cumsum(each[order]))[ends] / each.sum(), "line", colour)
        for colour, (name, each) in enumerate(
            {"Recommended": counts, "In the table": having}.items()
        )
    ]
    lists = f"the top-{CUTOFF} lists of {counted(len(users), 'user')}"
    return [
        Panel(
            "Most recommended items",
            Table(["Item", "In users' lists", "Users who have it"], rows),
            f"From {lists}.",
        ),
        Panel(
            "Reach into the catalogue",
            Plot("Items, most popular first", "Running share of pairs", series),
            f"Between them, {lists} hold {np.count_nonzero(counts):,} of the {len(counts):,} "
            "items. The steeper the curve, the more the model leans on popular ones.",
        ),
    ]
