"""Optimisers, against their update rules written in NumPy."""

import copy
import pickle
from collections.abc import Callable
from functools import partial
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
    assert (other.state[param]["exp_avg"].dtype, other.state[param]["step"].dtype) == (torch.float32, torch.float32)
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


RULES = [
    partial(optim.SGD, weight_decay=0.3),
    partial(optim.SGD, momentum=0.9, nesterov=True, maximize=True),
    partial(optim.Adam, amsgrad=True),
    optim.AdamW,
    optim.NAdam,
    partial(optim.RAdam, betas=(0.5, 0.9)),
    optim.Adamax,
    partial(optim.Adagrad, initial_accumulator_value=1e-9),
    optim.Adadelta,
    partial(optim.RMSprop, centered=True, momentum=0.5),
    optim.Rprop,
    partial(optim.LBFGS, max_iter=1),
]
# In float16 the squares of these are 0, 0, a fair number and infinite.
SLOPES = [0, 2.0**-16, 0.75, 300]


def push(optimizer: optim.Optimizer, turn: int) -> None:
    (param,) = optimizer.param_groups[0]["params"]
    param.grad = torch.tensor(SLOPES, dtype=param.dtype) * 0.5**turn
    optimizer.step(lambda: 10.0 - turn)


def cast_state(state: Any, dtype: torch.dtype) -> Any:
    if isinstance(state, dict):
        return {name: item if name == "step" else cast_state(item, dtype) for name, item in state.items()}
    if isinstance(state, list):
        return [cast_state(item, dtype) for item in state]
    return state.to(dtype) if isinstance(state, torch.Tensor) else state


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("rule", RULES)
def test_half_precision_takes_the_float32_step_rounded_once(rule: Any, dtype: torch.dtype) -> None:
    half, wide = torch.tensor(START, dtype=dtype), torch.tensor(START, dtype=torch.float32)
    ours, reference = rule([half], lr=0.01), rule([wide], lr=0.01)
    for turn in range(7):
        push(ours, turn)
        push(reference, turn)
        wide.copy_(wide.to(dtype))
        assert half.tolist() == wide.tolist() and half.isfinite().all()
        saved, ours = ours.state_dict(), rule([half])
        ours.load_state_dict(saved)


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_state_in_half_precision_is_widened(rule: Any, is_loaded: bool) -> None:
    results = []
    for dtype in torch.bfloat16, torch.float32:
        param = torch.tensor(START, dtype=torch.bfloat16)
        optimizer = rule([param], lr=0.01)
        push(optimizer, 0)
        push(optimizer, 1)
        optimizer.state[param] = cast_state(cast_state(optimizer.state[param], torch.bfloat16), dtype)
        if is_loaded:
            optimizer.load_state_dict(optimizer.state_dict())
        push(optimizer, 2)
        kept = {name: item.tolist() for name, item in optimizer.state[param].items() if isinstance(item, torch.Tensor)}
        results.append((param.tolist(), kept))
    assert results[0] == results[1]


@pytest.mark.parametrize("rule", [optim.SGD, partial(optim.SGD, momentum=0.5), optim.Adagrad])
def test_repeated_rows_of_a_sparse_half_gradient_are_summed_first(rule: Any) -> None:
    sparse, dense = torch.ones(3, 2, dtype=torch.bfloat16), torch.ones(3, 2, dtype=torch.bfloat16)
    sparse.grad = torch.sparse_coo_tensor([[1] * 512], torch.full((512, 2), 2.0**-10).bfloat16(), (3, 2))
    dense.grad = torch.tensor([[0, 0], [0.5, 0.5], [0, 0]]).bfloat16()
    for param in sparse, dense:
        optimizer = rule([param], lr=0.3)
        optimizer.step()
        optimizer.step()
    assert sparse.tolist() == dense.tolist() and dense[1, 0] < 1


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.bfloat16, torch.float64, torch.complex64])
def test_loading_copies_a_subclass_state_as_it_is(dtype: torch.dtype) -> None:
    param, kept = torch.ones(2), torch.tensor([1, 0]).to(dtype)
    optimizer = optim.Optimizer([param], {})
    optimizer.load_state_dict({"state": {0: {"nested": [kept]}}, "param_groups": [{"params": [0]}]})
    (loaded,) = optimizer.state[param]["nested"]
    assert loaded.dtype is dtype and loaded.equal(kept) and loaded.data_ptr() != kept.data_ptr()


def test_named_parameters_get_their_own_state_in_any_order() -> None:
    a, b = leaf(), leaf()
    first, second = optim.SGD([("a", a), ("b", b)], momentum=0.5), optim.SGD([("b", b), ("a", a)], momentum=0.5)
    (a + 2 * b).sum().backward()
    first.step()
    second.load_state_dict(first.state_dict())
    assert [second.state[param]["momentum_buffer"][0].item() for param in (a, b)] == [1, 2]
    assert second.param_groups[0]["param_names"] == ["b", "a"]


def test_a_parameter_listed_twice_takes_one_step() -> None:
    param = leaf()
    optimizer = optim.Adam([param, param])
    saved = optimizer.state_dict()
    saved["param_groups"][0]["params"] = [1, 1]  # as PyTorch saves it
    optimizer.load_state_dict(saved)
    np.testing.assert_array_equal(run(optimizer), run(optim.Adam([leaf()])))


def test_a_refused_step_changes_nothing() -> None:
    dense, sparse = torch.ones(2), torch.ones(2)
    dense.grad, sparse.grad = torch.ones(2), torch.ones(2).to_sparse()
    optimizer = optim.Adam([{"params": dense}, {"params": sparse}])
    with pytest.raises(RuntimeError, match="expected dense"):
        optimizer.step()
    assert dense.tolist() == [1, 1] and not optimizer.state


@pytest.mark.parametrize("rule", [optim.Adam, partial(optim.LBFGS, max_iter=1)])
def test_a_conjugate_view_is_updated(rule: Any) -> None:
    view, plain = torch.tensor([1 + 2j]).conj(), torch.tensor([1 - 2j])
    for param in view, plain:
        param.grad = torch.tensor([3 - 1j])
        rule([param], lr=0.5).step(lambda: 1.0)
    assert view.tolist() == plain.tolist() != [1 - 2j]


def test_steady_and_tiny_gradients() -> None:
    steady, tiny = torch.zeros(64), torch.zeros(1)
    steady.grad, tiny.grad = torch.linspace(0.1, 3, 64), torch.tensor([1e-30])
    centered, rprop = optim.RMSprop([steady], alpha=0.5, centered=True), optim.Rprop([tiny], 1, (0.5, 2))
    for _ in range(40):
        centered.step()
    for _ in range(3):
        rprop.step()
    assert steady.isfinite().all() and tiny.item() == -7
