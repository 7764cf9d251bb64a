"""What both row-graph networks share: their loss."""

from torch import Tensor

from tabgraph.config.models import GcnSettings
from tabgraph.data.task import Task
from tabgraph.members.base import Batch
from tabgraph.members.neural.losses import supervised_contrastive_loss
from tabgraph.members.neural.network import Draw, Network, Shape

OWN_HEAD_WEIGHT = 0.5
CONTRASTED_ROWS = 256


class RowNetwork(Network):
    """A network over the row graph, trained with the supervised contrastive loss beside its own."""

    def __init__(self, shape: Shape, settings: GcnSettings, task: Task) -> None:
        super().__init__(shape, task)
        self.settings: GcnSettings = settings

    def draw(self, done: float) -> Draw:
        return Draw(self.settings.fanout or 1)

    def loss(self, batch: Batch) -> Tensor:
        output = self(batch)
        loss = self.task_loss(output.heads[0], batch.rows)
        for head in output.heads[1:2]:
            loss = loss + OWN_HEAD_WEIGHT * self.task_loss(head, batch.rows)
        if not (self.task.classes and self.settings.contrastive_weight):
            return loss
        labels = self.tensor(batch.rows.target[:CONTRASTED_ROWS])
        return loss + self.settings.contrastive_weight * supervised_contrastive_loss(
            output.hidden[:CONTRASTED_ROWS], labels, self.settings.temperature
        )
