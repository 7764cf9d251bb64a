"""Hand-written gradients and steps, against torch's own."""

import pytest
import torch
from torch.nn.functional import softsign

from tabgraph.members.gcn.attention import NO_EDGE, look, look_plainly
from tabgraph.members.table2graph.gated import gated
from tabgraph.runtime.optimiser import AdamW


def assert_same(ours, theirs, *shapes):
    """Both give the same values, and the same gradients of a random sum of them."""
    found = []
    for function in (ours, theirs):
        random = torch.Generator().manual_seed(0)
        given = [torch.randn(shape, generator=random, requires_grad=True) for shape in shapes]
        values = function(*(tensor.clone() for tensor in given))
        loss = (values * torch.randn(values.shape, generator=random)).sum()
        found.append([values, *torch.autograd.grad(loss, given)])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("rows", "edges", "width"), [(9, 5, 48), (1, 1, 3), (0, 4, 8)])
def test_two_looks(rows, edges, width):
    random = torch.Generator().manual_seed(1)
    labels, absent = torch.rand(rows, edges, 4, generator=random), torch.ones(rows, edges).triu()

    def twice(one_look):
        def run(messages, shift, scores, logits):
            logits = logits + NO_EDGE * absent  # The first row has no edge at all.
            messages, _, pooled = one_look(messages, shift, scores, logits, labels)
            _, weights, pooled = one_look(messages - 0.3, pooled[:, 4:], -scores, logits, labels)
            return torch.cat([weights.detach(), pooled], 1)

        return run

    shapes = (rows, edges, width), (rows, width), (width,), (rows, edges)
    assert_same(twice(look), twice(look_plainly), *shapes)


def test_the_gate():
    assert_same(gated, lambda state, value, gate: state + value * softsign(gate), *[(3, 5, 4)] * 3)


def test_adamw_takes_torchs_steps_and_leaves_an_unused_weight():
    ours, theirs = ([torch.ones(3, 2, requires_grad=True) for _ in "ab"] for _ in "ab")
    optimiser, reference = AdamW(ours, 0.1), torch.optim.AdamW(theirs, 0.05, weight_decay=0.1)
    for step in range(5):
        optimiser.step((ours[0].T @ torch.arange(3.0) - step).square().sum(), 0.05)
        reference.zero_grad()
        (theirs[0].T @ torch.arange(3.0) - step).square().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_a_ridge_on_a_sparse_gradient_is_a_penalty_in_the_loss():
    ours, theirs = (torch.arange(12.0).view(6, 2).sin().requires_grad_() for _ in "ab")
    optimiser, reference = AdamW([ours]), torch.optim.AdamW([theirs], 0.05, weight_decay=0)
    for rows in torch.tensor([[0, 0, 2], [1, 2, 2], [0, 5, 1]]):
        loss = torch.nn.functional.embedding(rows, ours, sparse=True).cos().sum()
        optimiser.step(loss, 0.05, ridges={ours: torch.tensor(0.3)})
        reference.zero_grad()
        (theirs[rows].cos().sum() + 0.3 * theirs.square().sum()).backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)
