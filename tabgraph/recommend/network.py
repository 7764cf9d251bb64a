"""The recommender's network: popularity, FISM or NAIS, and the item graph, as blended heads."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from tabgraph.config.recommender import RecommenderSettings
from tabgraph.data.rows import spans
from tabgraph.data.target import Target
from tabgraph.data.task import Classification
from tabgraph.members.blend import fit_weights
from tabgraph.recommend.bases import Fism, Histories, Nais
from tabgraph.recommend.candidates import candidate_links
from tabgraph.recommend.item_graph import RIDGE, ItemGraph

HIDDEN_SHARE = 0.3
SAMPLED_ITEMS = 2_048
WHOLE_CATALOGUE = 4_096
RIVALS = 127
EXCLUDED = -1e3
CHOICE = Classification(objective="log_loss", target=Target(name="", task="classification"))


class ItemNetwork(nn.Module):
    popularity: Tensor
    blend: Tensor

    def __init__(self, size: int, settings: RecommenderSettings) -> None:
        super().__init__()
        self.base = {"fism": Fism, "nais": Nais}[settings.base](size, settings.width)
        self.graph = ItemGraph(size, settings) if settings.graph else None
        self.register_buffer("popularity", torch.zeros(size))
        self.register_buffer("blend", torch.ones(2 + settings.graph))

    def adapt(self, histories: csr_array) -> None:
        """Count each item's users, and find its candidate links."""
        self.popularity.copy_(torch.tensor(histories.sum(0)))
        if self.graph:
            links = candidate_links(histories, self.graph.settings.neighbours)
            self.graph.connect(torch.tensor(links, device=self.popularity.device), self.popularity)

    def heads(self, histories: Histories, items: Tensor | slice) -> list[Tensor]:
        """Each head's (users, items) logits."""
        popular = self.popularity[items].log1p().expand(histories.count, -1)
        heads = [popular, self.base(histories, items)]
        if self.graph:
            # The graph gives chances. Their root is near to a logit, and stays finite at 0.
            heads.append(4 * (self.graph(histories, items) + 0.01).sqrt())
        return heads

    def forward(self, matrix: csr_array) -> Tensor:
        """(users, all items) logits. A user with no history gets the popular items."""
        histories = Histories.of(matrix, self.popularity.device)
        popular, *others = self.heads(histories, slice(None))
        logits = self.blend[0] * popular
        for weight, head in zip(self.blend[1:], others, strict=True):
            logits.addcmul_(head, weight)
        logits[histories.lengths == 0] = self.popularity.log1p()
        return logits

    def loss(self, matrix: csr_array, users: int) -> Tensor:
        """Hide part of each history and predict it from the rest. The batch is one of `users`.

        The base and the graph learn apart: trained as one sum, they rank worse than their blend.
        """
        histories = Histories.of(matrix, self.popularity.device)
        hidden = torch.rand(matrix.nnz, device=self.popularity.device) < HIDDEN_SHARE
        shown = histories[~hidden]
        items, stands_for = self._scored_items(histories.items[hidden])
        column_of = torch.full_like(self.popularity, -1, dtype=torch.long)
        column_of[items] = torch.arange(len(items), device=items.device)
        rows, columns = histories.users, column_of[histories.items]

        logits = self.base(shown, items) + self.popularity[items].log1p() + stands_for.log()
        known = ~hidden & (columns >= 0)
        logits[rows[known], columns[known]] = EXCLUDED
        stakes = _user_weights(histories.lengths)[rows[hidden]]
        chances = logits.log_softmax(1)[rows[hidden], columns[hidden]]
        loss = -(stakes @ chances) / stakes.sum().clamp(min=1e-6)
        if not self.graph:
            return loss
        truth = logits.new_zeros(len(items), histories.count)
        truth[columns[columns >= 0], rows[columns >= 0]] = 1
        ridge = RIDGE * histories.count / users
        return loss + self.graph.loss(shown, items, truth, stands_for / matrix.nnz, ridge)

    @torch.no_grad()
    def fit_blend(self, matrix: csr_array, next_items: np.ndarray) -> tuple[Tensor, float]:
        """The heads' weights that best pick each history's next item from among random rivals.

        Also returns that choice's log loss.
        """
        if not len(next_items):
            return self.blend, np.nan
        draws, device, choices = np.random.default_rng(0), self.popularity.device, []
        for span in spans(len(next_items), RIVALS):
            answers, rivals = next_items[span], draws.integers(matrix.shape[1], size=RIVALS)
            items = torch.tensor(np.append(answers, rivals), device=device)
            heads = self.heads(Histories.of(matrix[span], device), items)
            own, others = torch.stack(heads, 1).cpu().split([len(answers), RIVALS], 2)
            unfair = matrix[span][:, rivals].toarray() | (answers[:, None] == rivals)
            others.masked_fill_(torch.tensor(unfair)[:, None], EXCLUDED)
            choices.append(torch.cat([own.diagonal(0, 0, 2).T[..., None], others], 2))
        # To the blend, each choice is a row whose right class is the first.
        weights = _user_weights(torch.tensor(np.diff(matrix.indptr))).numpy()
        first, prior = np.zeros(len(next_items)), np.ones(len(self.blend))
        blend, loss = fit_weights(CHOICE, torch.cat(choices).numpy(), first, weights, prior)
        return torch.tensor(blend).to(self.blend), loss

    def _scored_items(self, needed: Tensor) -> tuple[Tensor, Tensor]:
        """The items that a step scores, and how many of the catalogue each of them stands for."""
        size = len(self.popularity)
        rate = 1 if size <= WHOLE_CATALOGUE else SAMPLED_ITEMS / size
        chances = torch.full_like(self.popularity, rate).index_fill_(0, needed, 1)
        (items,) = chances.bernoulli().nonzero(as_tuple=True)
        return items, 1 / chances[items]


def _user_weights(lengths: Tensor) -> Tensor:
    """A pair's weight: halfway between counting each pair and counting each user once."""
    return lengths.clamp(min=1) ** -0.5
