"""The rows as the model sees them: a map, the health of their graph, and suspect labels."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from tabgraph.data.dataset import Dataset
from tabgraph.data.rows import Rows, spans
from tabgraph.explain.masking import masked_batch, stored_positions
from tabgraph.explain.suspects import stored_suspects, suspects
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.neural.member import NeuralMember
from tabgraph.model.model import Model
from tabgraph.report.figures import Panel, Table
from tabgraph.report.plots import GREY, Plot, Series, histogram
from tabgraph.report.wording import cell, number, percent

MAPPED_ROWS = 700
LEAST_MAPPED_ROWS = 150
COLOURS = 10
NAMED_CLASSES = 30
RAMP = 5  # shades from low to high values, which follow the colours in the palette
AUDITED_ROWS = 8_000
SHOWN_SUSPECTS = 15


def map_panel(model: Model, data: Dataset, held_out: Rows) -> Panel:
    rows, which = held_out.sample(MAPPED_ROWS), "held-out rows"
    if len(rows) < LEAST_MAPPED_ROWS:
        which = f"rows, of which {len(rows)} are held out and the rest were trained on"
        rows += data.fold().train.sample(MAPPED_ROWS - len(rows))
    if not model.parts(NeuralMember):
        return Panel("Map of the rows", None, "This model has no network.")
    hidden = model.embedding(masked_batch(model, rows, stored_positions(model, rows)))
    if len(rows) < 10 or hidden.shape[1] < 2 or not (hidden != hidden[0]).any():
        return Panel("Map of the rows", None, "There are too few different rows to map.")
    layout = TSNE(perplexity=min(30, len(rows) / 4), max_iter=350, angle=0.8, random_state=0)
    # OpenBLAS may hang in a parallel loop, and beside FAISS scikit-learn does not prevent that.
    with threadpool_limits(1, user_api="blas"):
        x, y = layout.fit_transform(hidden).T
    caption = ""
    if model.task.classes:
        plot = _class_map(x, y, rows.target.astype(int), [*map(cell, model.encoder.target.labels)])
        if len(np.unique(rows.target)) > len(plot.series) - 1:
            caption = f" Only the {len(plot.series) - 1} commonest classes are coloured."
    else:
        plot = _value_map(x, y, model.task.decode(rows.target).to_numpy())
    caption = (
        f"The network's last layer for {len(rows):,} {which}, laid out by t-SNE and coloured by "
        f"their true {model.encoder.target.name!r}. Near rows look alike to the model.{caption}"
    )
    return Panel("Map of the rows", plot, caption)


def _class_map(x: np.ndarray, y: np.ndarray, truth: np.ndarray, labels: list[str]) -> Plot:
    """With more classes than colours, and short names, colours repeat and names are on the map."""
    counts, most = np.bincount(truth), NAMED_CLASSES if max(map(len, labels)) <= 8 else COLOURS
    common = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
    rest, on_map = ~np.isin(truth, common), len(common) > COLOURS
    series, names = [Series("", x[rest], y[rest], "faint", GREY)], []
    for colour, index in enumerate(np.sort(common)):
        own, name = np.stack([x, y], 1)[truth == index], labels[index]
        series.append(
            Series("" if on_map else name, own[:, 0], own[:, 1], "dots", colour % COLOURS)
        )
        central = np.linalg.norm(own[:, None] - own, axis=2).sum(1).argmin()
        names.append((name, *own[central]))
    return Plot("", "", series, names if on_map else ())


def _value_map(x: np.ndarray, y: np.ndarray, truth: np.ndarray) -> Plot:
    band = np.searchsorted(np.quantile(truth, np.arange(1, RAMP) / RAMP), truth)
    series = []
    for step in np.unique(band):
        inside = band == step
        ends = dict.fromkeys(map(number, (truth[inside].min(), truth[inside].max())))
        series.append(Series(" to ".join(ends), x[inside], y[inside], "dots", COLOURS + step))
    return Plot("", "", series)


def health_panels(model: Model, figures: Mapping[str, float]) -> list[Panel]:
    """`figures` are the graph step's."""
    if not model.graph:
        return [Panel("Graph health", None, "This model has no row graph.")]
    facts = [
        ("Training rows linked", f"{figures['nodes']:,.0f}"),
        ("Edges", f"{figures['edges']:,.0f}"),
        ("True nearest rows that the search finds (recall)", percent(figures["recall"])),
        ("Neighbours of a row, on average", f"{figures['mean_degree']:.1f}"),
        ("Rows with no neighbour", f"{figures['isolated_rows']:,.0f}"),
    ]
    if figures["capped_rows"]:
        facts.append(("Rows at the greatest degree", f"{figures['capped_rows']:,.0f}"))
    if "label_agreement" in figures:
        target = model.graph.rows.target[model.graph.rows.labelled]
        chance = np.square(np.bincount(target.astype(int)) / len(target)).sum()
        facts.append(("Neighbours that share a row's label", percent(figures["label_agreement"])))
        facts.append(("Random rows that do", percent(chance)))
    elif not model.task.classes:
        facts.append(("Correlation of neighbours' targets", _correlation(model.graph)))
    caption = "The graph helps most when neighbours are far more alike than random rows."
    return [Panel("Graph health", Table([], facts), caption), _degrees(model.graph)]


def _correlation(graph: RowGraph) -> str:
    positions = graph.rows.labelled[:: 1 + len(graph.rows) // 20_000]
    ids, target = graph.stored_links(positions).ids, graph.rows.target
    pairs = np.stack(np.broadcast_arrays(target[positions, None], target[ids]))[:, ids >= 0]
    pairs = pairs[:, ~np.isnan(pairs[1])]
    return f"{np.corrcoef(pairs)[0, 1]:.2f}" if pairs.size and pairs.std(1).all() else "undefined"


def _degrees(graph: RowGraph) -> Panel:
    served = np.zeros(len(graph.rows), int)
    for span in spans(len(served), 2**20):
        served += np.bincount(graph.nearest.ids[span][graph.weights[span] > 0], None, len(served))
    served = served[graph.nodes]
    top = int(np.quantile(served, 0.999)) + 1
    edges = np.arange(0, top + 1 + top // 50, 1 + top // 50) - 0.5
    caption = (
        f"The busiest row is a neighbour of {served.max():,}. A long tail means hubs, whose labels "
        "sway many predictions."
    )
    plot = Plot("Rows that have it as a neighbour", "Stored rows", histogram(served, edges))
    return Panel("Degrees", plot, caption)


def suspects_panel(model: Model, data: Dataset) -> Panel:
    total = len(data.rows.labelled)

    def share(rows: Rows) -> int:
        return -(-len(rows.labelled) * AUDITED_ROWS // total)

    unstored = [data.test if model.graph else data.rows]
    parts = [stored_suspects(model, share(model.graph.rows))] if model.graph else []
    if samples := [rows.sample(share(rows)) for rows in unstored if len(rows.labelled)]:
        parts.append(suspects(model, samples))
    ranked = pl.concat(parts).sort("suspicion", descending=True, maintain_order=True)

    classes, top = model.task.classes, ranked.head(SHOWN_SUSPECTS)
    columns = {"Row": [f"{row:,}" for row in top["row"]]}
    if top["key"].count():
        columns["Key"] = [*map(cell, top["key"])]
    for heading, name in (("Label", "label"), ("Likely label", "likely_label")):
        columns[heading] = [*map(cell if classes else number, top[name])]
    text_columns, spell = len(columns) - (0 if classes else 2), percent if classes else number
    if model.graph:
        heading = "Neighbours agreeing" if classes else "Neighbours' mean"
        columns[heading] = ["" if value is None else spell(value) for value in top[:, -1]]
    columns["Suspicion"] = [*map(spell, top["suspicion"])]

    checked = f"all {total:,}" if ranked.height >= total else f"{ranked.height:,} of the {total:,}"
    meaning = "the probability of another label"
    if not classes:
        meaning = "the gap to the likely label, over the spread of the neighbours' labels"
    caption = (
        f"The labels that the model and the neighbours contradict most, among {checked} labelled "
        f"rows. Suspicion is {meaning}. Rows count from 0 in the run's table. An unusual row ranks "
        "high too, so check before correcting. “tabgraph audit” ranks every row."
    )
    table = Table(list(columns), list(zip(*columns.values(), strict=True)), text_columns)
    return Panel("Suspect labels", table, caption, wide=True)
