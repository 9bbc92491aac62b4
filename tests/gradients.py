"""Checks gradients against central differences, along one random direction for each input."""

import rtensor as torch
from arrays import contiguous, to_numpy

STEP = 1e-6
TOLERANCE = 1e-5


def noise(rng, like):
    real, imaginary = rng.uniform(-1, 1, (2, *like.shape))
    return contiguous(real + 1j * imaginary if like.dtype.is_complex else real, like.dtype)


def _terms(left, right):
    """Their sum is the inner product, with a complex number taken as a pair of real ones."""
    return (to_numpy(left).conj() * to_numpy(right)).real


def _pull_back(outputs, inputs, weights, create_graph):
    recorded = [(output, weight) for output, weight in zip(outputs, weights, strict=True) if output.requires_grad]
    found = [None] * len(inputs)
    if recorded:
        roots, seeds = zip(*recorded, strict=True)
        found = torch.autograd.grad(roots, inputs, seeds, create_graph=create_graph, allow_unused=True)
    return [torch.zeros_like(x) if gradient is None else gradient for x, gradient in zip(inputs, found, strict=True)]


def _leaves(tensors):
    return [tensor.detach().clone().requires_grad_() for tensor in tensors]


def check_gradients(function, inputs, rng, order):
    """`function` maps tensors of double precision to a list of such tensors."""
    outputs = function(*_leaves(inputs))
    weights = [noise(rng, output) for output in outputs]

    # With an empty input a result may be NaN, such as a mean, and only the gradients' shapes are checked.
    is_empty = any(x.numel() == 0 for x in inputs)

    # Only one input requires grad at a time, so a formula that reads a value it did not ask to save fails.
    for position, x in enumerate(inputs):

        def at(leaf, position=position):
            return function(*inputs[:position], leaf, *inputs[position + 1 :])

        direction = noise(rng, x)
        leaf, ahead, behind = _leaves([x, x + STEP * direction, x - STEP * direction])
        (gradient,) = _pull_back(at(leaf), [leaf], weights, create_graph=False)
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
        if is_empty:
            continue
        ends = [[_terms(w, y) for w, y in zip(weights, at(end), strict=True)] for end in (ahead, behind)]
        slopes = [(high - low) / (2 * STEP) for high, low in zip(*ends, strict=True)]
        expected, actual = sum(slope.sum() for slope in slopes), _terms(gradient, direction).sum()
        allowed = TOLERANCE * (1 + sum(abs(slope).sum() for slope in slopes))
        allowed += 1e-15 / STEP * sum(abs(end).sum() for end in ends[0])
        assert abs(actual - expected) <= allowed, f"input {position}: autograd gives {actual}, differences {expected}"

    if order > 1:

        def derivative(*tensors):
            tracked = [x if x.requires_grad else _leaves([x])[0] for x in tensors[: len(inputs)]]
            return _pull_back(function(*tracked), tracked, tensors[len(inputs) :], create_graph=True)

        check_gradients(derivative, [*inputs, *weights], rng, order - 1)
