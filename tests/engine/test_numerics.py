"""The rules of docs/numerics.md: overlap, wide unsigned integers, and infinities and NaN."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtensor as torch
from arrays import (
    COMPLEX_FUNCTIONS,
    COMPLEX_SPECIAL_VALUES,
    NUMPY,
    SIGNED,
    UNSIGNED,
    contiguous,
)

WIDE_UNSIGNED = UNSIGNED[1:]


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


def test_half_precision_normal_values_follow_pytorch():
    torch.manual_seed(0)
    assert torch.randn(20, dtype=torch.float16)[4].item() == pytest.approx(-1.3525, abs=1e-3)
    assert torch.rand(2).tolist() == pytest.approx([0.1759, 0.2698], abs=1e-4)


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
