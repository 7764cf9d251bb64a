"""One look at a row's neighbours: activate their messages, weigh them, and pool them.

On a CPU it is one loop in each direction, which keeps a row's messages in the cache.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tabgraph.graph.compiled import hot_loop

NO_EDGE = -1e30  # as a logit

_vectorised = partial(hot_loop, fastmath={"reassoc", "contract", "nsz"})


def look(
    messages: Tensor, shift: Tensor, scores: Tensor, logits: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The activated messages, each edge's weight, and the pooled labels and messages.

    `messages` (rows, edges, width) are overwritten. `shift` is added to each of a row's, and
    `scores` turn them into corrections of the (rows, edges) `logits`.
    """
    run = look_plainly if messages.is_cuda else _Look.apply
    return run(messages, shift, scores, logits, labels)


def look_plainly(
    messages: Tensor, shift: Tensor, scores: Tensor, logits: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    messages = (messages + shift[:, None]).relu()
    weights = edge_weights(logits + messages @ scores)
    return messages, weights, weighted_sum(weights, torch.cat([labels, messages], 2))


def edge_weights(logits: Tensor) -> Tensor:
    """A softmax that gives a missing edge nothing, even in a row with no other."""
    return logits.softmax(1) * (logits > NO_EDGE / 2)


def weighted_sum(weights: Tensor, values: Tensor) -> Tensor:
    return torch.bmm(weights[:, None], values)[:, 0]


class _Look(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        messages, _, scores, logits, labels = inputs
        weights = torch.empty(logits.shape)
        pooled = torch.zeros(len(logits), labels.shape[2] + len(scores))
        _forward(_arrays(*inputs), *_arrays(weights, pooled))
        context.mark_dirty(messages)
        context.mark_non_differentiable(weights)
        context.set_materialize_grads(False)
        context.save_for_backward(messages, scores, weights, labels)
        return messages, weights, pooled

    @staticmethod
    def backward(context: Any, *outputs: Any) -> tuple[Tensor | None, ...]:
        messages, scores, weights, _ = saved = context.saved_tensors
        later = messages[:0] if outputs[0] is None else outputs[0]
        found = (
            torch.empty_like(messages),
            torch.zeros(len(messages), len(scores)),
            torch.zeros_like(scores),
            torch.empty_like(weights),
        )
        _backward(_arrays(*saved), _arrays(later, outputs[2]), _arrays(*found))
        return *found, None


def _arrays(*tensors: Tensor) -> tuple[np.ndarray, ...]:
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)


@_vectorised
def _forward(inputs: tuple[np.ndarray, ...], weights: np.ndarray, pooled: np.ndarray) -> None:
    messages, shift, scores, logits, labels = inputs
    (rows, edges, width), count, zero = messages.shape, labels.shape[2], np.float32(0)
    for row in range(rows):
        highest, total = np.float32(NO_EDGE / 2), np.float32(1e-30)
        for edge in range(edges):
            logit = logits[row, edge]
            for place in range(width):
                message = max(messages[row, edge, place] + shift[row, place], zero)
                messages[row, edge, place] = message
                logit += message * scores[place]
            weights[row, edge], highest = logit, max(highest, logit)
        for edge in range(edges):
            gap = weights[row, edge] - highest
            # Tinier weights would make denormal numbers, which are slow.
            weights[row, edge] = zero if gap < -40 else np.exp(gap)
            total += weights[row, edge]
        for edge in range(edges):
            weights[row, edge] = weight = weights[row, edge] / total
            for place in range(count):
                pooled[row, place] += weight * labels[row, edge, place]
            summed = pooled[row, count:]
            for place in range(width):
                summed[place] += weight * messages[row, edge, place]


@_vectorised
def _backward(
    saved: tuple[np.ndarray, ...],
    given: tuple[np.ndarray, ...],
    gradients: tuple[np.ndarray, ...],
) -> None:
    """`later` is the gradient from a next look at the same messages, or empty."""
    (messages, scores, weights, labels), (later, of_pooled) = saved, given
    of_messages, of_shift, of_scores, of_logits = gradients
    (rows, edges, width), count, zero = messages.shape, labels.shape[2], np.float32(0)
    for row in range(rows):
        mean, of_sum = zero, of_pooled[row, count:]
        for edge in range(edges):
            gain = zero
            for place in range(count):
                gain += of_pooled[row, place] * labels[row, edge, place]
            for place in range(width):
                gain += of_sum[place] * messages[row, edge, place]
            of_logits[row, edge] = gain
            mean += weights[row, edge] * gain
        for edge in range(edges):
            weight, own, out = weights[row, edge], messages[row, edge], of_messages[row, edge]
            of_logits[row, edge] = of_logit = weight * (of_logits[row, edge] - mean)
            for place in range(width):
                out[place] = weight * of_sum[place] + of_logit * scores[place]
                of_scores[place] += of_logit * own[place]
            if len(later):
                for place in range(width):
                    out[place] += later[row, edge, place]
            for place in range(width):
                out[place] = out[place] if own[place] > 0 else zero
                of_shift[row, place] += out[place]
