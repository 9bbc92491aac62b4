"""Recurrent layers, under PyTorch's names and those of the vendors' libraries."""

import numpy as np
from scipy.special import expit

from arrays import FLOAT

from .._draw import UNIT, Domain
from .._sample import Sample

RELU, TANH, LSTM, GRU = range(4)
GATES = (1, 1, 4, 3)
NAMES = ("rnn_relu", "rnn_tanh", "lstm", "gru")
HIDDEN = 2


def step(mode, x, h, c, w_ih, w_hh, b_ih=0, b_hh=0):
    given, recalled = (np.split(gates, GATES[mode]) for gates in (w_ih @ x + b_ih, w_hh @ h + b_hh))
    gates = np.add(given, recalled)
    if mode == LSTM:
        c = expit(gates[1]) * c + expit(gates[0]) * np.tanh(gates[2])
        return expit(gates[3]) * np.tanh(c), c
    if mode == GRU:
        reset, update = expit(gates[:2])
        return (1 - update) * np.tanh(given[2] + reset * recalled[2]) + update * h, c
    return np.maximum(gates[0], 0) if mode == RELU else np.tanh(gates[0]), c


def walk(mode, sequence, h, c, weights, reverse):
    output = np.empty((len(sequence), len(h)))
    for t in range(len(sequence))[:: -1 if reverse else 1]:
        h, c = step(mode, sequence[t], h, c, *weights)
        output[t] = h
    return output, h, c


def miopen_rnn(x, weights, stride, hx, cx, mode, hidden, layers, batch_first, p, train, both, batch_sizes, state):
    hy, cy, directions = hx.copy(), (hx if cx is None else cx).copy(), 1 + both
    output = np.empty((*x.shape[:-1], directions * hidden))
    for b in range(hx.shape[1]):
        packed = [sum(batch_sizes[:t]) + b for t, size in enumerate(batch_sizes) if size > b]
        where = packed or (b if batch_first else np.s_[:, b])
        sequence = x[where]
        for layer in range(layers):
            parts = [None] * directions
            for reverse in range(directions):
                at = layer * directions + reverse
                own = weights[at * stride :][:stride]
                parts[reverse], hy[at, b], cy[at, b] = walk(mode, sequence, hy[at, b], cy[at, b], own, reverse)
            sequence = np.hstack(parts)
        output[where] = sequence
    return output, hy, np.empty(0) if cx is None else cy, np.empty(0, np.int64), np.empty(0)


def mkldnn_rnn_layer(x, w_ih, w_hh, b_ih, b_hh, hx, cx, reverse, batch_sizes, mode, hidden, layers, has_biases, *flags):
    output, hy, cy = np.empty((*x.shape[:2], hidden)), hx.copy(), cx.copy()
    weights = (w_ih, w_hh, b_ih, b_hh)[: 4 if has_biases else 2]
    for b in range(len(hx)):
        output[:, b], hy[b], cy[b] = walk(mode, x[:, b], hx[b], cx[b], weights, reverse)
    return output, hy, cy, np.empty(0)


def layer_shapes(mode, features, hidden):
    gates = GATES[mode] * hidden
    return [(gates, features), (gates, hidden), (gates,), (gates,)]


def weight_domain(hidden):
    """Narrower for wider layers, whose states would otherwise explode."""
    bound = UNIT.high * (HIDDEN / hidden) ** 0.5
    return Domain(-bound, bound)


def network(mode, packs=True):
    def strategy(d):
        layers, both, stride, batch_first = d.choice(1, 2), d.flag(), d.choice(4, 2), d.flag()
        steps, inputs, hidden = d.grown(3), d.grown(3), d.grown(HIDDEN)
        batch, batch_sizes = (0, []) if d.empty else (2, d.choice([], [2, 1, 1])) if packs else (d.grown(2), [])
        x = d.sized(*([4] if batch_sizes else [batch, steps] if batch_first else [steps, batch]), inputs, domain=UNIT)
        features = [inputs] * (1 + both) + [hidden * (1 + both)] * (1 + both) * (layers - 1)
        shapes = [shape for count in features for shape in layer_shapes(mode, count, hidden)[:stride]]
        weights = [d.sized(*shape, domain=weight_domain(hidden)) for shape in shapes]
        hx = d.sized(len(features), batch, hidden, domain=UNIT)
        cx = hx if mode == LSTM else None
        return x, weights, stride, hx, cx, mode, hidden, layers, batch_first, 0.0, True, both, batch_sizes, None

    return strategy


def lstm_layer(d):
    batch, inputs, hidden = d.size(), d.grown(3), d.grown(HIDDEN)
    shapes = [(d.grown(3), batch, inputs), *layer_shapes(LSTM, inputs, hidden), (batch, hidden), (batch, hidden)]
    tensors = [d.sized(*shape, domain=weight_domain(hidden)) for shape in shapes]
    return *tensors, d.flag(), [], LSTM, hidden, 1, not d.flag(), False, d.flag(), True


def stacked(mode):
    """The same networks under the names that `nn` calls."""

    def strategy(d):
        x, weights, stride, hx, cx, _, _, layers, batch_first, p, train, both, *_ = network(mode, packs=False)(d)
        return x, [hx, cx] if mode == LSTM else hx, weights, stride == 4, layers, p, train, both, batch_first

    def reference(x, state, weights, has_biases, layers, p, train, both, batch_first):
        hx, cx = state if mode == LSTM else (state, None)
        options = mode, HIDDEN, layers, batch_first, p, train, both, [], None
        return miopen_rnn(x, weights, 4 if has_biases else 2, hx, cx, *options)[: 3 if mode == LSTM else 2]

    return Sample(NAMES[mode], strategy, reference, FLOAT, slack=4, order=1)


def cell(mode):
    def strategy(d):
        inputs, hidden = d.grown(3), d.grown(HIDDEN)
        h = d.sized(d.size(), hidden, domain=UNIT)
        weights = [d.sized(*shape, domain=UNIT) for shape in layer_shapes(mode, inputs, hidden)[: d.choice(4, 2)]]
        return d.sized(h.shape[0], inputs, domain=UNIT), [h, h] if mode == LSTM else h, *weights

    def reference(x, state, *weights):
        h, c = np.array(state if mode == LSTM else [state, state])
        for b in range(len(x)):
            h[b], c[b] = step(mode, x[b], h[b], c[b], *weights)
        return (h, c) if mode == LSTM else h

    return Sample(f"{NAMES[mode]}_cell", strategy, reference, FLOAT, slack=4)


SAMPLES = [
    *(make(mode) for make in (stacked, cell) for mode in (RELU, TANH, LSTM, GRU)),
    *(Sample("miopen_rnn", network(mode), miopen_rnn, FLOAT, slack=4) for mode in (RELU, TANH, LSTM, GRU)),
    Sample("mkldnn_rnn_layer", lstm_layer, mkldnn_rnn_layer, FLOAT, slack=4),
]
