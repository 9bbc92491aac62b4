"""The rules of docs/numerics.md: overlap, wide unsigned integers, and accuracy where a plain loop loses it."""

import math
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtensor as torch
from arrays import (
    COMPLEX_FUNCTIONS,
    COMPLEX_SPECIAL_VALUES,
    HALF,
    NUMPY,
    SIGNED,
    UNSIGNED,
    assert_close,
    contiguous,
    to_numpy,
)

WIDE_UNSIGNED = UNSIGNED[1:]
FLOAT32_EPSILON = 2.0**-23


def test_an_input_may_be_the_output():
    x = torch.arange(6.0)
    assert x.add_(x).tolist() == [0, 2, 4, 6, 8, 10]
    assert torch.mul(x, x, out=x).tolist() == [0, 4, 16, 36, 64, 100]


@pytest.mark.parametrize(
    "write",
    [lambda x: x[1:].add_(x[:-1]), lambda x: torch.neg(x[:-1], out=x[1:])],
    ids=["in place", "out"],
)
def test_a_partly_overlapping_input_is_refused_before_any_write(write):
    x = torch.arange(6.0)
    with pytest.raises(RuntimeError, match="overlap"):
        write(x)
    assert x.tolist() == [0, 1, 2, 3, 4, 5]


def test_overlap_is_found_between_two_imports_of_one_array():
    array = np.arange(6.0)
    with pytest.raises(RuntimeError, match="overlap"):
        torch.from_numpy(array[1:]).add_(torch.from_numpy(array[:-1]))


def test_an_expanded_output_is_refused():
    with pytest.raises(RuntimeError, match="expanded"):
        torch.zeros(1).expand(3).add_(torch.ones(3))


def test_an_input_that_may_overlap_is_read_as_it_was():
    x = torch.arange(2000.0)
    x[2::2].add_(x[:-2:2])
    assert x[2::2].tolist() == list(range(2, 3996, 4))


def test_a_copy_may_overlap_its_source():
    x = torch.arange(2000.0)
    assert x[1:].copy_(x[:-1]).tolist() == list(range(1999))


def test_a_product_may_overwrite_its_factor():
    values = np.random.default_rng(0).integers(-3, 4, (70, 70))
    x = contiguous(values, torch.float32)
    assert torch.mm(x, x, out=x).tolist() == (values @ values).tolist()


@pytest.mark.parametrize("dtype", WIDE_UNSIGNED, ids=str)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor", "lt", "ge", "eq"])
@given(data=st.data())
def test_unsigned_arithmetic_is_exact_modulo_the_width(name, dtype, data):
    modulus, function = 256**dtype.itemsize, getattr(operator, name)
    number = st.integers(1, modulus - 1) | st.integers(modulus - 9, modulus - 1)
    pairs = data.draw(st.lists(st.tuples(number, number), min_size=1, max_size=4))
    left, right = (torch.tensor(column, dtype=dtype) for column in zip(*pairs, strict=True))
    assert function(left, right).tolist() == [function(a, b) % modulus for a, b in pairs]


@pytest.mark.parametrize("unsigned", WIDE_UNSIGNED, ids=str)
@pytest.mark.parametrize("other", (torch.bool, *SIGNED, *UNSIGNED), ids=str)
def test_unsigned_integers_promote_as_in_the_array_api(unsigned, other):
    x, y = torch.ones(2, dtype=unsigned), torch.ones(2, dtype=other)
    if unsigned == torch.uint64 and other in SIGNED:
        with pytest.raises(RuntimeError, match="common dtype"):
            x + y
    else:
        assert NUMPY[(x + y).dtype] == NUMPY[(y + x).dtype] == np.promote_types(NUMPY[unsigned], NUMPY[other])


def test_integers_do_not_pass_through_floats():
    top = 2**64 - 1
    x = torch.tensor([top - 1, top], dtype=torch.uint64)
    assert (x.max().item(), x.argmax().item(), (x == top).tolist()) == (top, 1, [False, True])
    assert torch.tensor([2**62, 1]).sum().item() == 2**62 + 1


def test_a_python_integer_does_not_wrap_in_a_comparison():
    x = torch.tensor([0, 44, 255], dtype=torch.uint8)
    assert [(x == 300).any().item(), (x < 300).all().item(), (x > -1).all().item()] == [False, True, True]


@pytest.mark.parametrize(("shape", "dim"), [((1 << 23,), 0), ((1 << 21, 3), 0), ((1 << 17, 40), 0), ((3, 1 << 21), 1)])
def test_a_long_float32_sum_stays_within_a_few_roundings(shape, dim):
    values = np.random.default_rng(0).random(shape, np.float32)
    assert_close(to_numpy(torch.from_numpy(values).sum(dim)), values.sum(dim, np.float64), 4 * FLOAT32_EPSILON)


def test_a_float32_sum_counts_past_the_last_exact_integer():
    assert torch.ones(1).expand(1 << 25).sum().item() == 1 << 25


def test_a_long_float32_cumsum_does_not_drift():
    last = torch.full((1 << 20,), 0.1).cumsum(0)[-1].item()
    assert last == pytest.approx(0.1 * (1 << 20), rel=2 * FLOAT32_EPSILON)


@pytest.mark.parametrize("dtype", HALF, ids=str)
def test_half_precision_accumulates_in_a_wider_type(dtype):
    x = torch.ones(8192, dtype=dtype)
    assert (x.sum().item(), (x @ x).item(), (x * 1024).mean().item()) == (8192, 8192, 1024)


def test_a_variance_is_centred_first():
    assert (torch.tensor([0.0, 1.0, 2.0]) + 1e7).var().item() == 1


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_a_norm_survives_squares_that_do_not_fit(scale):
    assert (torch.tensor([3.0, 4.0]) * scale).norm().item() == 5 * scale


def test_nan_is_the_greatest_value():
    x = torch.tensor([1.0, math.nan, math.inf])
    assert x.argsort().tolist() == [0, 2, 1]
    assert (x.argmax().item(), x.argmin().item()) == (1, 1)
    assert all(math.isnan(reduced.item()) for reduced in (x.max(), x.min(), x.median()))


def test_half_precision_normal_values_follow_pytorch():
    torch.manual_seed(0)
    assert torch.randn(20, dtype=torch.float16)[4].item() == pytest.approx(-1.3525, abs=1e-3)
    assert torch.rand(2).tolist() == pytest.approx([0.1759, 0.2698], abs=1e-4)


def test_logsumexp_has_an_accurate_gradient_far_from_zero():
    x = torch.tensor([[5e6, 5e6], [-torch.inf, -torch.inf]], requires_grad=True)
    x.logsumexp(1).logsumexp(0).backward()
    assert x.grad.tolist() == [[0.5, 0.5], [0.0, 0.0]]


def test_a_term_with_a_factor_of_zero_spreads_no_nan():
    ones, nans = torch.ones(2, 2), torch.full((2, 2), torch.nan)
    assert torch.equal(torch.addmm(ones, nans, ones, alpha=0), ones)
    assert torch.equal(torch.addmm(nans, ones, ones, beta=0), 2 * ones)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: torch.amax(x, 0, out=out),
        lambda x, out: torch.mm(x, x, out=out),
        lambda x, out: torch.index_add(x, 0, torch.tensor([0]), x, out=out),
    ],
)
def test_selections_and_products_do_not_narrow_into_out(call):
    with pytest.raises(RuntimeError, match="expected out to have dtype int64"):
        call(torch.tensor([[300]]), torch.zeros(0, dtype=torch.uint8))


def test_the_second_derivative_of_an_empty_mean_is_zero():
    x, weight = torch.ones(0, requires_grad=True), torch.ones((), requires_grad=True)
    (gradient,) = torch.autograd.grad(x.mean(), x, weight, create_graph=True)
    assert torch.autograd.grad(gradient.sum(), weight)[0] == 0


@pytest.mark.parametrize("name", COMPLEX_FUNCTIONS)
def test_complex_functions_follow_c_at_infinities_and_nan(name):
    z = COMPLEX_SPECIAL_VALUES
    with np.errstate(all="ignore"):
        expected = np.exp(z) - 1 if name == "expm1" else getattr(np, name)(z)
    found = getattr(torch, name)(torch.from_numpy(z)).numpy()
    for part, other in ((np.real, np.imag), (np.imag, np.real)):
        # Beside a NaN, the sign of an infinity is not specified.
        ours, theirs = (np.where(np.isnan(other(expected)), abs(part(x)), part(x)) for x in (found, expected))
        assert z[~np.isclose(ours, theirs, rtol=1e-13, atol=1e-15, equal_nan=True)].tolist() == []


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_a_real_exponential_that_overflows_stays_real(dtype):
    z = torch.tensor([2000], dtype=dtype)
    for result in (z.exp(), z.exp2(), torch.full_like(z, 2) ** z):
        assert result.item() == complex(np.inf, 0)
    assert (-z).sigmoid().item() == 0


@pytest.mark.parametrize("value", [0.1, 1e9 / 7, -1e200 / 3])
@pytest.mark.parametrize("count", [3, 1001, 70_001])
def test_equal_doubles_have_no_spread(count, value):
    x = torch.full((count, 2), value, dtype=torch.float64)
    x[:, 1] = torch.arange(count)
    assert x.var(0).tolist() == [0, pytest.approx(count * (count + 1) / 12)] and x[:, 0].std().item() == 0
    assert not torch.nn.functional.batch_norm(x, None, None, training=True)[:, 0].any()
