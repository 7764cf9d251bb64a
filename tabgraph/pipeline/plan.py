"""The steps from a table to a classifier or a regressor, for `fit`, the flow and tuning alike."""

import math

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset
from tabgraph.errors import InputError
from tabgraph.members.registry import MEMBERS, chosen_members
from tabgraph.pipeline.assemble import Assemble
from tabgraph.pipeline.graph import BuildGraphs
from tabgraph.pipeline.ingest import Ingest
from tabgraph.pipeline.members import FitBlend, FitMember, Judged
from tabgraph.pipeline.steps import Result, Runner, Table
from tabgraph.pipeline.trained_model import TrainedModel

TRAINING_SHARE, REFIT_SHARE = 0.62, 0.4  # of the time that is left


def train(table: Table, settings: Settings, run: Runner) -> TrainedModel:
    """Encode the table, fit and judge a blend by its folds, and assemble the model to publish."""
    if settings.data.time and (settings.data.folds or 1) > 1:
        raise InputError("With a time column the newest rows are held out: unset 'data.folds'.")
    data = run(Ingest(table, settings))
    judged = fit_folds(data, tuple(range(1, data.value.fold_count + 1)), settings, run)
    return run(Assemble(settings, data, judged, REFIT_SHARE * _seconds_left(settings, run))).value


def fit_folds(
    data: Result[Dataset], folds: tuple[int, ...], settings: Settings, run: Runner
) -> Result[Judged]:
    """Fit each member without each of these folds, and blend on what they held out."""
    chosen = {name: MEMBERS[name] for name in chosen_members(data.value.fold(folds[0]), settings)}
    graphs = None
    if settings.graph.k and any(member.uses_graph for member in chosen.values()):
        graphs = run(BuildGraphs(settings, data, folds))

    seconds = TRAINING_SHARE * _seconds_left(settings, run)
    seconds /= sum(member.time_share for member in chosen.values())
    members = {
        name: run(
            FitMember(
                member=name,
                settings=settings,
                data=data,
                folds=folds,
                graphs=graphs if member.uses_graph else None,
                seconds=seconds * member.time_share,
            )
        )
        for name, member in chosen.items()
    }
    return run(FitBlend(settings=settings, data=data, folds=folds, graphs=graphs, members=members))


def _seconds_left(settings: Settings, run: Runner) -> float:
    """What the time limit leaves, if linking the rows again takes as long as it did before."""
    spent = sum(summary.seconds for summary in run.summaries.values())
    linking = sum(run.summaries[step].seconds for step in {"ingest", "graph"} & {*run.summaries})
    return max((settings.time_limit or math.inf) - spent - linking, 0.01)
