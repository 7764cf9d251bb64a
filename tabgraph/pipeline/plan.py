"""The steps from a table to a classifier or a regressor, for `fit`, the flow and tuning alike."""

import math

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset
from tabgraph.members.registry import MEMBERS, chosen_members
from tabgraph.pipeline.assemble import Assemble, TrainedModel
from tabgraph.pipeline.graph import BuildGraph
from tabgraph.pipeline.ingest import Ingest
from tabgraph.pipeline.members import FitBlend, FitMember, Judged
from tabgraph.pipeline.steps import Result, Runner, Table

TRAINING_SHARE_OF_TIME = 0.72


def train(table: Table, settings: Settings, run: Runner) -> TrainedModel:
    """Encode the table, fit and judge a blend on one fold, and assemble the model to publish."""
    data = run(Ingest(table, settings))
    judged = fit_fold(data, 1, settings, run)
    return run(Assemble(settings, data, judged)).value


def fit_fold(data: Result[Dataset], fold: int, settings: Settings, run: Runner) -> Result[Judged]:
    """Fit the members without one fold, and blend them on it."""
    chosen = {name: MEMBERS[name] for name in chosen_members(data.value.fold(fold), settings)}
    graph = None
    if settings.graph.k and any(member.uses_graph for member in chosen.values()):
        graph = run(BuildGraph(settings, data, fold))

    # Assembling reads and links rows once more, at about the cost of the steps so far.
    spent = sum(summary.seconds for summary in run.summaries.values())
    seconds = TRAINING_SHARE_OF_TIME * max((settings.time_limit or math.inf) - 2 * spent, 0.01)
    seconds /= sum(member.time_share for member in chosen.values())
    members = {
        name: run(
            FitMember(
                member=name,
                settings=settings,
                data=data,
                fold=fold,
                graph=graph if member.uses_graph else None,
                seconds=seconds * member.time_share,
            )
        )
        for name, member in chosen.items()
    }
    return run(FitBlend(settings, data, fold, graph, members))
