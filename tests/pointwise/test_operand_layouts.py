"""Small calls and calls of one loop, which have paths of their own, give what the general path gives."""

import itertools

import numpy as np
import pytest

import rtensor as torch

DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.uint8, torch.bool, torch.complex128]


def operands(dtype):
    def drawn(*shape):
        return (torch.rand(shape) * 5).to(dtype)

    whole = [drawn(3, 5, 7), drawn(3, 5, 14)[..., ::2], drawn(7, 5, 3).permute(2, 1, 0), drawn(3, 5, 9)[..., :7]]
    parts = [drawn(*shape) for shape in [(), (1, 1), (7,), (5, 1), (3, 1, 1), (3, 1, 7), (1, 5, 7), (1, 1, 1, 1)]]
    return [*whole, *parts, drawn(5, 1).expand(3, 5, 7), drawn(21)[::3], drawn(1, 14)[:, ::2]]


def check_against_out(function, *arguments):
    """A call with `out=` always takes the general path."""
    try:
        found = function(*arguments)
    except RuntimeError:
        with pytest.raises(RuntimeError):
            function(*arguments, out=torch.empty(0, dtype=torch.complex128))
        return
    expected = function(*arguments, out=found.new_empty(0))
    assert found.stride() == expected.stride()
    assert torch.equal(found, expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("function", [torch.mul, torch.eq, torch.logical_xor, torch.maximum], ids=lambda f: f.__name__)
def test_small_calls(function, dtype):
    tensors = operands(dtype)
    for x, y in itertools.product(tensors, tensors + operands(torch.int32)[::4]):
        check_against_out(function, x, y)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("function", [torch.add, torch.le, torch.clamp_min], ids=lambda f: f.__name__)
def test_small_calls_with_a_number(function, dtype):
    for x, number in itertools.product(operands(dtype), [True, 2, 300, -1, 1.1, 1e300, 2**63]):
        check_against_out(function, x, number)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_small_calls_in_place(dtype):
    for at, y in itertools.product(range(4), operands(dtype)[:11]):
        x = operands(dtype)[at].detach()
        for other in (y, x):
            expected, version = x * other, x._version
            assert torch.equal(x.mul_(other), expected) and x._version == version + 1


@pytest.mark.parametrize("count", [100, 70_001])
def test_updates_of_a_parameter(count):
    x, y, z = torch.rand(count, requires_grad=True), torch.rand(count), torch.rand(count) + 1
    steps = [("add", y), ("sub", 2), ("mul", x), ("div", z), ("addcmul", y, z), ("addcdiv", y, z), ("lerp", y, 0.7)]
    for name, *others in steps:
        with torch.no_grad():
            expected = getattr(x, name)(*others)
            assert torch.equal(getattr(x, f"{name}_")(*others), expected)
    assert x._version == len(steps) and x.is_leaf
    with pytest.raises(RuntimeError, match="leaf"):
        x.add_(y)


@pytest.mark.parametrize("exponent", [0, 1])
def test_trivial_powers_in_place(exponent):
    x = torch.tensor([0, -2.0, np.inf], requires_grad=True)
    y = x.clone().pow_(exponent)
    assert y.tolist() == [value**exponent for value in x.tolist()]
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [exponent] * 3


def test_a_partial_overlap_is_still_refused():
    memory = torch.arange(100)
    with pytest.raises(RuntimeError, match="overlapping"):
        memory[1:].detach().add_(memory[:-1].detach())


@pytest.mark.parametrize("count", [5000, 300_001, 3_000_001])
def test_one_loop_over_spaced_operands(count):
    values = np.random.default_rng(0).random((count, 3))
    x = torch.from_numpy(values.copy())
    np.testing.assert_array_equal((x[:, 0] * 3).numpy(), values[:, 0] * 3)
    np.testing.assert_array_equal((x[:, 0].float() + x[:, 1]).numpy(), values[:, 0].astype("f") + values[:, 1])
    np.testing.assert_array_equal((x.flatten() - 1).numpy(), values.flatten() - 1)
    x[:, 2].mul_(torch.tensor(2))
    np.testing.assert_array_equal(x.numpy(), values * [1, 1, 2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int16], ids=str)
def test_long_operands_with_gaps(dtype):
    values = np.random.default_rng(0).integers(-50, 50, (517, 1030))
    x, wanted = torch.tensor(values, dtype=dtype), values[:, ::2]
    assert np.array_equal((x[:, ::2] * x[:, 1::2]).numpy(), wanted * values[:, 1::2])
    assert np.array_equal(x[:, ::2].T.contiguous().numpy(), wanted.T)
    assert np.array_equal(torch.stack(torch.unbind_copy(x[:, ::2], 1)).numpy(), wanted.T)


@pytest.mark.parametrize("shape", [(11, 9, 11), (2, 3, 5, 7), (61, 47, 53)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("function", [torch.atan2, torch.special.chebyshev_polynomial_w], ids=["atan2", "chebyshev"])
def test_a_broadcast_operand_with_gaps(shape, dtype, function):
    x = torch.rand(*shape[:-1], 2 * shape[-1]).to(dtype)[..., ::2]
    y = (5 * torch.rand(shape[0], *[1] * (len(shape) - 2), 2 * shape[-1]))[..., ::2]
    for a, b in (x, y), (x.mT, y.mT), (x.contiguous().transpose(0, 1), y.transpose(0, 1)):
        assert torch.equal(function(a, b), function(a.contiguous(), b.expand_as(a).contiguous()))


@pytest.mark.parametrize("weight", [0.25, 0.75, 0.1, None])
def test_lerp_of_bfloat16_is_rounded_once(weight):
    x, y, weights = torch.rand(3, 5000).bfloat16()
    expected = x.float().lerp(y.float(), weight or weights.float()).bfloat16()
    assert torch.equal(x.lerp(y, weight or weights), expected)
