"""What the samples of recurrent layers cannot show: the backward functions, dropout and refusals."""

import numpy as np
import pytest

import rtensor as torch
from gradients import check_gradients
from rtensor import native
from rtensor.testing import assert_close
from samples.nn.recurrent import GRU, HIDDEN, LSTM, RELU, TANH, layer_shapes, miopen_rnn

STATE = (2, 2, HIDDEN)


def noise(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64).requires_grad_() for shape in shapes]


def stack_of(mode):
    """The input, the states and the weights of two layers."""
    x, hx, cx, *weights = noise(
        (4, 2, 3), STATE, STATE, *layer_shapes(mode, 3, HIDDEN), *layer_shapes(mode, HIDDEN, HIDDEN)
    )
    return x, hx, cx if mode == LSTM else None, weights


def settings(mode, dropout=0.0, train=True, batch_sizes=()):
    return mode, HIDDEN, 2, False, dropout, train, False, batch_sizes, None


@pytest.mark.parametrize("dropout", [0.0, 0.5])
@pytest.mark.parametrize("mode", [RELU, TANH, LSTM, GRU])
def test_miopen_backward_agrees_with_autograd(mode, dropout):
    x, hx, cx, weights = stack_of(mode)
    y, hy, _, reserve, buffer = torch.miopen_rnn(x, weights, 4, hx, cx, *settings(mode, dropout))
    grads = noise(y.shape, hy.shape)
    with torch.no_grad():
        dx, dhx, dcx, dweights = native.miopen_rnn_backward_tlltttttttlllbdbbltta(
            x, weights, 4, buffer, hx, cx, y, *grads, None, *settings(mode, dropout), reserve, [True] * 4
        )
    assert (dcx is None) == (cx is None)
    assert_close((dx, dhx, *dweights), torch.autograd.grad([y, hy], [x, hx, *weights], grads))


def test_mkldnn_backward_agrees_with_autograd_and_is_differentiable():
    *inputs, grad = noise((3, 2, 3), *layer_shapes(LSTM, 3, HIDDEN), STATE[1:], STATE[1:], (3, 2, HIDDEN))

    def forward(*inputs):
        return torch.mkldnn_rnn_layer(*inputs, True, [], LSTM, HIDDEN, 1, True, False, False, True)

    def backward(grad, *inputs):
        *results, workspace = forward(*inputs)
        return native.mkldnn_rnn_layer_backward_tttttttttttttblllbbblbt(
            *inputs, *results, grad, None, None, True, LSTM, HIDDEN, 1, True, True, False, [], False, workspace
        )

    assert_close(backward(grad, *inputs), torch.autograd.grad(forward(*inputs)[0], inputs, grad))
    assert not any(found.any() for found in backward(None, *inputs))
    check_gradients(backward, [x.detach() for x in (grad, *inputs)], np.random.default_rng(0), 1)


def test_dropout_falls_between_layers_in_training():
    x, hx, _, weights = stack_of(TANH)
    plain, dropped, resting = (
        torch.miopen_rnn(x, weights, 4, hx, None, *settings(TANH, p, train))
        for p, train in [(0.0, True), (1.0, True), (1.0, False)]
    )
    deaf = [*weights[:4], weights[4] * 0, *weights[5:]]
    assert_close(dropped[:2], torch.miopen_rnn(x, deaf, 4, hx, None, *settings(TANH))[:2])
    assert_close(resting[:2], plain[:2])


@pytest.mark.parametrize(
    ("position", "value"),
    [
        *((0, torch.ones(shape, dtype=torch.float64)) for shape in [(4, 2), (0, 2, 3), (4, 3, 3), (4, 2, 5)]),
        (0, torch.ones(4, 2, 3)),
        (1, []),
        (2, 3),
        (4, torch.ones(STATE, dtype=torch.float64)),
        *((position, value) for position in (5, 6, 7) for value in (-1, 2**63 - 1)),
        (7, 0),
        (9, 1.5),
    ],
)
def test_bad_arguments_are_refused(position, value):
    x, hx, cx, weights = stack_of(GRU)
    arguments = [x, weights, 4, hx, cx, *settings(GRU)]
    arguments[position] = value
    with pytest.raises(RuntimeError, match="expected"):
        torch.miopen_rnn(*arguments)


@pytest.mark.parametrize("batch_sizes", [[2, 2], [2, 1, 2, 2, 1], [2, 2, 2, 2, 0], [2**62] * 4])
def test_bad_batch_sizes_are_refused(batch_sizes):
    x, hx, cx, weights = stack_of(GRU)
    with pytest.raises(RuntimeError, match="batch sizes"):
        torch.miopen_rnn(x.flatten(0, 1), weights, 4, hx, cx, *settings(GRU, batch_sizes=batch_sizes))


@pytest.mark.parametrize("mode", [RELU, TANH, LSTM, GRU])
@pytest.mark.parametrize(
    ("hidden", "batch_sizes"),
    [(9, [101] * 5 + [50, 49, 2]), (70, [50, 3]), (130, [3, 3, 2, 2, 1]), (70, [100]), (5, [2] * 300)],
)
def test_the_kernels_match_the_composite_at_any_thread_count(mode, hidden, batch_sizes):
    state = (2, batch_sizes[0], hidden)
    x, hx, cx, *weights = noise((sum(batch_sizes), 3), state, state, *layer_shapes(mode, 3, hidden) * 2)
    inputs, threads = [x, hx, *weights, cx][: None if mode == LSTM else -1], torch.get_num_threads()

    def results(is_composed):
        options = mode, hidden, 1, False, 0.0, True, True, batch_sizes, None
        scaled = [weight / hidden for weight in weights]
        outputs = torch.miopen_rnn(x, scaled, 4, hx, cx if mode == LSTM else None, *options)[: 2 + (mode == LSTM)]
        # Each output takes part in its own gradient, and a recorded pass differentiates the composite.
        return *outputs, *torch.autograd.grad(sum(y.square().sum() for y in outputs), inputs, create_graph=is_composed)

    found = results(False)
    assert_close(found, results(True), rtol=1e-9, atol=1e-10)
    x_, hx_, cx_, *weights_ = (given.detach().numpy() for given in (x, hx, cx, *weights))
    arrays = x_, [weight / hidden for weight in weights_], 4, hx_, cx_
    assert_close(
        found[0], torch.from_numpy(miopen_rnn(*arrays, mode, hidden, 1, False, 0, True, True, batch_sizes, None)[0])
    )
    try:
        torch.set_num_threads(1 if threads > 1 else 3)
        assert_close(results(False), found, rtol=0, atol=0)
    finally:
        torch.set_num_threads(threads)


def test_the_input_of_a_frozen_cell_may_be_overwritten():
    cell = torch.nn.GRUCell(3, 4).requires_grad_(False)
    leaf = torch.linspace(-1, 1, 15).view(5, 3).requires_grad_()
    (wanted,) = torch.autograd.grad(cell(leaf).sum(), leaf)
    given = leaf.clone()
    total = cell(given).sum()
    given.mul_(2)
    assert torch.equal(torch.autograd.grad(total, leaf)[0], wanted)
