"""The steps from a table to a classifier or a regressor, for `fit`, the flow and tuning alike."""

import math
import time
from collections.abc import Sequence
from typing import Any

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset, Fold
from tabgraph.members.registry import chosen_members, member_class
from tabgraph.pipeline.assemble import Assemble
from tabgraph.pipeline.graph import BuildGraphs
from tabgraph.pipeline.ingest import Ingest
from tabgraph.pipeline.members import FitBlend, FitMember, Fitted, Judged
from tabgraph.pipeline.refit import Relink
from tabgraph.pipeline.steps import Result, Runner, Step, Table
from tabgraph.pipeline.trained_model import TrainedModel
from tabgraph.runtime.hardware import SMALL_TABLE, choose_device

# Of a time limit: what learning the held-out rows and judging take, against the members' fits, ...
REFIT_SHARE, JUDGING_SHARE = 0.15, 0.15
# ... and what extending the graph and saving take, against reading and linking.
ASSEMBLING_SHARE = 0.6
BAGGING_SECONDS = 120  # A shorter limit is better spent on one fit.


def train(table: Table, settings: Settings, run: Runner) -> TrainedModel:
    """Encode the table, fit and judge a blend by its folds, and assemble the model to publish."""
    if (settings.time_limit or math.inf) < BAGGING_SECONDS and not settings.data.folds:
        one_fold = settings.data.model_copy(update={"folds": 1})
        settings = settings.model_copy(update={"data": one_fold})
    data = run(Ingest(table, settings))
    judged = fit_folds(data, tuple(range(1, data.value.fold_count + 1)), settings, run)
    seconds, graphs, relinked = _seconds_left(settings, run) / 2, judged.value.graphs, None
    if graphs and len(data.value.learned) > len(data.value.fold().train):
        relinked = run(Relink(settings, graphs))
    assemble = Assemble(settings, data, judged, relinked, seconds)
    if data.value.has_unlearned_rows:
        _share_out([assemble], data.value.fold(), data.value.fold_count, settings, run)
    return run(assemble).value


def fit_folds(
    data: Result[Dataset], folds: tuple[int, ...], settings: Settings, run: Runner
) -> Result[Judged]:
    """Fit each member without each of these folds, and blend on what they held out."""
    fold = data.value.fold(folds[0])
    chosen = {name: member_class(name) for name in chosen_members(fold, settings)}
    graphs = None
    if settings.graph.k and any(member.uses_graph for member in chosen.values()):
        graphs = run(BuildGraphs(settings, data, folds))

    def step(name: str, seconds: float) -> FitMember:
        own, graph = settings.of_member(name), graphs if chosen[name].uses_graph else None
        return FitMember(
            member=name,
            settings=own,
            data=data,
            folds=folds,
            graphs=graph,
            seconds=seconds,
            rival=rival,
        )

    first, *others = chosen
    # On a large table the first member has all the workers, and sets the others a mark.
    is_large = len(folds) == 1 and chosen[first].most_workers(fold, settings) > 1
    turns = [[first], others] if is_large else [[*chosen]]
    if settings.time_limit:  # What one member overruns or leaves, the later ones give up or get.
        turns = [[name] for name in chosen]
    members: dict[str, Result[Fitted]] = {}
    rival: tuple[float, ...] = ()
    shares = 1 + REFIT_SHARE * (len(folds) == 1 or bool(settings.data.time)) + JUDGING_SHARE
    shares *= sum(member.time_share for member in chosen.values())
    for names in filter(None, turns):
        share = sum(chosen[name].time_share for name in names)
        steps = [step(name, _seconds_left(settings, run) * share / shares) for name in names]
        shares -= share
        _share_out(steps, fold, len(folds), settings, run)
        members |= {fit.name: run(fit) for fit in steps}
        if is_large and settings.model == "auto":
            rival = tuple(members[first].summary.curves.get(f"{first}_valid_loss", ()))
    return run(FitBlend(settings=settings, data=data, folds=folds, graphs=graphs, members=members))


def _share_out(
    steps: Sequence[Step[Any]], fold: Fold, folds: int, settings: Settings, run: Runner
) -> None:
    """A single fold stays with this machine's GPU, which a worker may lack."""
    if folds > 1 or choose_device(settings.device).type == "cpu":
        run.share_out(steps, folds > 1 or len(fold.train) >= SMALL_TABLE)


def _seconds_left(settings: Settings, run: Runner) -> float:
    """What the time limit leaves, once the model's assembly is set aside."""
    spent = time.monotonic() - run.started
    linking = sum(run.summaries[step].seconds for step in {"ingest", "graph"} & {*run.summaries})
    return max((settings.time_limit or math.inf) - spent - ASSEMBLING_SHARE * linking, 0.01)
