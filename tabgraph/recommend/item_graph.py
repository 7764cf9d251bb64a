"""Table2Graph with the items as columns: each item is predicted from the items it links to."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabgraph.config.recommender import RecommenderSettings
from tabgraph.members.neural.losses import Reinforce, sparsity_loss
from tabgraph.recommend.bases import Histories, rows

EMBEDDING = 8
ITEMS_AT_A_TIME = 8_192
PACE = 3.0  # these parameters must travel further than the embeddings, at one learning rate
RIDGE = 30.0  # in users: a link with fewer than this behind it loses most of its weight


class ItemGraph(nn.Module):
    """`g_i Σj A_ij x_j`, where x is 1 for the items of a history.

    A row of `A` is a softmax over the item's candidate links alone, which keeps memory linear in
    the catalogue. A link's logit is the paper's `σ(E·Wl) σ(E·Wr)ᵀ` plus a term of its own.
    """

    links: Tensor
    first_gains: Tensor
    weights: Tensor

    def __init__(self, size: int, settings: RecommenderSettings) -> None:
        super().__init__()
        self.settings, shape = settings, (size, settings.neighbours)
        self.embedding = nn.Parameter(torch.randn(size, EMBEDDING))
        self.left, self.right = (
            nn.Parameter(0.05 * torch.randn(EMBEDDING, EMBEDDING)) for _ in range(2)
        )
        self.link_logits = nn.Parameter(torch.zeros(shape))
        self.place_logits = nn.Parameter(torch.zeros(settings.neighbours))
        self.log_gains = nn.Parameter(torch.zeros(size))
        self.register_buffer("links", torch.zeros(shape, dtype=torch.int32))
        self.register_buffer("first_gains", torch.zeros(size))
        self.reinforce = Reinforce(settings.samples)
        self.register_buffer("weights", torch.zeros(shape), persistent=False)

    def connect(self, links: Tensor, popularity: Tensor) -> None:
        """Take the candidate links, and start each gain where it predicts its item's popularity."""
        self.links.copy_(links)
        self.first_gains.copy_((popularity + 1) / (popularity[links].mean(1) + 3 * RIDGE))

    def train(self, mode: bool = True) -> Self:
        """On leaving training, compute the graph once for all predictions."""
        if not mode:
            with torch.no_grad():
                every = torch.arange(len(self.links), device=self.links.device)
                for items in every.split(ITEMS_AT_A_TIME):
                    self.weights[items] = self.adjacency(items)[1]
        return super().train(mode)

    def adjacency(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """(items, links) rows of `A`, and the same rows times their gains."""
        links = self.links[items]
        queries = (rows(self.embedding, items) @ self.left).tanh()
        keys = rows((self.embedding @ self.right).tanh(), links.flatten().long())
        own = rows(self.link_logits, items) + self.place_logits
        logits = (keys.unflatten(0, links.shape) @ queries[..., None])[..., 0] + PACE * own
        linked = links != items[:, None]
        adjacency = logits.masked_fill(~linked, -1e4).softmax(1)
        gains = self.first_gains[items] * (PACE * self.log_gains[items]).exp()
        return adjacency, adjacency * linked * gains[:, None]

    def forward(self, histories: Histories, items: Tensor | slice) -> Tensor:
        """(users, items), each about the chance that the user has the item."""
        return _gather(histories, self.links[items], self.weights[items], len(self.links)).T

    def loss(
        self, shown: Histories, items: Tensor, truth: Tensor, stakes: Tensor, ridge: float
    ) -> Tensor:
        """The paper's three losses, the task being to tell the (items, users) `truth` from `shown`.

        `stakes` weighs each item's error; `ridge` weighs the squares of its links.
        """
        adjacency, weights = self.adjacency(items)
        guesses = _gather(shown, self.links[items], weights, len(self.links))
        errors = functional.mse_loss(guesses, truth, reduction="none").sum(1)
        loss = stakes @ (errors + ridge * weights.square().sum(1))
        own = self.settings
        reinforcement = self.reinforce(adjacency, loss) if own.lambda1 else 0
        return (
            loss + own.lambda1 * reinforcement + sparsity_loss(adjacency, own.lambda2, own.lambda3)
        )


def _gather(histories: Histories, links: Tensor, weights: Tensor, size: int) -> Tensor:
    """(items, users) sums of the weights of the links that end in each user's history."""
    if not histories.count:  # On more than one thread, torch cannot sum vectors of no length.
        return weights[:, :0]
    present, places = histories.items.unique(return_inverse=True)
    # One row for each item that someone has, and a last, empty one for all the others.
    has = weights.new_zeros(len(present) + 1, histories.count)
    has[places, histories.users] = 1
    row_of = links.new_full((size,), len(present))
    row_of[present] = torch.arange(len(present)).to(row_of)
    ends = row_of.index_select(0, links.flatten()).view_as(links)
    return functional.embedding_bag(ends, has, per_sample_weights=weights, mode="sum")
