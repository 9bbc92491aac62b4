"""Optimisers, against their update rules written in NumPy."""

import copy
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import rtensor as torch
from rtensor import optim

START = np.array([1.0, -2.0, 0.5, 3.0])
# They shrink, so that the mean square falls and amsgrad makes a difference.
GRADS = np.random.default_rng(0).normal(size=(6, 4)) * 0.3 ** np.arange(6)[:, None]


def leaf(data: Any = START) -> torch.Tensor:
    return torch.tensor(data, requires_grad=True)


def run(optimizer: optim.Optimizer, grads: Any = GRADS) -> Any:
    (param,) = optimizer.param_groups[0]["params"]
    for grad in grads:
        param.grad = torch.tensor(grad)
        optimizer.step()
        np.testing.assert_array_equal(param.grad.numpy(), grad)
    return param.detach().numpy()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"momentum": 0.9, "dampening": 0.3},
        {"momentum": 0.5, "nesterov": True},
        {"momentum": 0.5, "weight_decay": 0.1, "maximize": True},
    ],
)
def test_sgd(options: dict[str, Any]) -> None:
    momentum, x, velocity = options.get("momentum", 0), START, None
    for grad in -GRADS if options.get("maximize") else GRADS:
        g = grad + options.get("weight_decay", 0) * x
        velocity = g if velocity is None else momentum * velocity + (1 - options.get("dampening", 0)) * g
        x = x - 0.1 * (g + momentum * velocity if options.get("nesterov") else velocity)
    np.testing.assert_allclose(run(optim.SGD([leaf()], 0.1, **options)), x, rtol=1e-12)


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW])
@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_adam(kind: type[optim.Adam], flag: bool, dtype: Any) -> None:
    x, mean, square, peak = START, np.zeros(4), np.zeros(4), np.zeros(4)
    for step, grad in enumerate(-GRADS if flag else GRADS, 1):
        x, g = (x * (1 - 0.1 * 0.02), grad) if kind is optim.AdamW else (x, grad + 0.02 * x)
        mean, square = 0.8 * mean + 0.2 * g, 0.9 * square + 0.1 * g**2
        peak = np.maximum(peak, square) if flag else square
        x = x - 0.1 * mean / (1 - 0.8**step) / (np.sqrt(peak / (1 - 0.9**step)) + 1e-3)
    optimizer = kind([leaf(START.view(dtype))], 0.1, (0.8, 0.9), 1e-3, 0.02, amsgrad=flag, maximize=flag)
    np.testing.assert_allclose(run(optimizer, GRADS.view(dtype)).view(np.float64), x, rtol=1e-12)


def test_groups_closure_and_zero_grad() -> None:
    a: Any = leaf(1.0)
    b, unused = leaf(1.0), leaf(1.0)
    optimizer = optim.SGD([a, unused], lr=0.5)
    optimizer.add_param_group({"params": b, "lr": 0.25})

    def closure() -> float:
        loss = a + b
        loss.backward()
        return float(loss.item())

    with torch.no_grad():
        assert optimizer.step(closure) == 2
    assert [a.item(), b.item(), unused.item()] == [0.5, 0.75, 1]
    optimizer.zero_grad(set_to_none=False)
    assert a.grad.item() == 0
    optimizer.zero_grad()
    assert a.grad is None


def reload(optimizer: optim.Optimizer) -> optim.Optimizer:
    fresh = optim.Adam([leaf(optimizer.param_groups[0]["params"][0].detach().numpy())])
    fresh.load_state_dict(optimizer.state_dict())
    return fresh


@pytest.mark.parametrize("duplicate", [reload, copy.deepcopy, lambda optimizer: pickle.loads(pickle.dumps(optimizer))])
def test_a_copy_resumes_independently(duplicate: Callable[[optim.Optimizer], optim.Optimizer]) -> None:
    optimizer = optim.Adam([leaf()], lr=0.1, amsgrad=True)
    run(optimizer, GRADS[:3])
    other = duplicate(optimizer)
    np.testing.assert_array_equal(run(other, GRADS[3:]), run(optimizer, GRADS[3:]))


def test_state_dict_format_and_casting() -> None:
    optimizer = optim.Adam([("w", leaf())])
    run(optimizer)
    saved = optimizer.state_dict()
    assert (saved["param_groups"][0]["params"], saved["param_groups"][0]["param_names"]) == ([0], ["w"])
    assert list(saved["state"][0]) == ["step", "exp_avg", "exp_avg_sq"]
    param = leaf(START.astype(np.float16))
    other = optim.Adam([param])
    other.load_state_dict(saved)
    assert (other.state[param]["exp_avg"].dtype, other.state[param]["step"].dtype) == (torch.float16, torch.float32)
    with pytest.raises(ValueError, match=r"sizes \[2\], got \[1\]"):
        optim.Adam([leaf(), leaf()]).load_state_dict(saved)


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda: optim.SGD([]), ValueError),
        (lambda: optim.SGD(leaf()), TypeError),
        (lambda: optim.SGD({leaf()}), TypeError),
        (lambda: optim.SGD([leaf() * 2]), ValueError),
        (lambda: optim.SGD([leaf()], lr=-1), ValueError),
        (lambda: optim.SGD([leaf()], nesterov=True), ValueError),
        (lambda: optim.Adam([leaf()], betas=(0.9, 1.0)), ValueError),
    ],
)
def test_bad_arguments(build: Callable[[], object], error: type[Exception]) -> None:
    with pytest.raises(error, match=r"SGD|Adam"):
        build()


def test_a_parameter_belongs_to_one_group() -> None:
    param = leaf()
    optimizer = optim.SGD([param])
    with pytest.raises(ValueError, match="more than one"):
        optimizer.add_param_group({"params": [param]})
    assert len(optimizer.param_groups) == 1
