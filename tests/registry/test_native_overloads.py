"""Mangled names whose overloads have no public spelling, against the public calls that mean the same."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtensor as torch
from rtensor import native
from rtensor.testing import assert_close

SHAPES = st.lists(st.integers(3, 5), min_size=2, max_size=3)


@pytest.mark.parametrize(
    ("mangled", "public"),
    [
        (lambda x: native.tensor_var_llb(x, [1], 2, True), lambda x: x.var(1, correction=2, keepdim=True)),
        (lambda x: native.tensor_std_llb(x, None, None, False), lambda x: x.std()),
        (lambda x: native.tensor_norm_s(x, 3), lambda x: x.norm(3)),
        (lambda x: native.tensor_norm_ss(x, None, torch.float64), lambda x: x.double().norm()),
        (lambda x: native.tensor_norm_slb(x, 1, [0], True), lambda x: x.abs().sum(0, True)),
        (lambda x: native.tensor_slice_llll(x, 1, 1, None, 2), lambda x: x[:, 1::2]),
        (lambda x: native.tensor_to_obbM(x, {"dtype": torch.half}, False, False, None), lambda x: x.half()),
        (lambda x: native.tensor___and___t(x > 0, x < 1), lambda x: (x > 0) & (x < 1)),
        (lambda x: native.tensor___iand___s(x.mul(9).int(), 6), lambda x: x.mul(9).int() & 6),
        (lambda x: native.tensor___or___s(x.mul(9).int(), 6), lambda x: x.mul(9).int() | 6),
        (lambda x: native.tensor_size_n(x.refine_names(..., "last"), "last"), lambda x: x.shape[-1]),
        (lambda x: native.tensor_stride_n(x.refine_names("first", ...), "first"), lambda x: x[0].numel()),
        (
            lambda x: native.value_selecting_reduction_backward_tltlb(x.amax(1), 1, x.argmax(1), x.shape, False),
            lambda x: x * (x == x.amax(1, True)),
        ),
    ],
)
@given(SHAPES)
def test_means_the_same(mangled, public, shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))
    assert_close(mangled(x), public(x))


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [("sum", [9, 0, 5]), ("prod", [12, 1, 5]), ("mean", [3, 0, 5]), ("amax", [6, 0, 5]), ("amin", [1, 0, 5])],
)
def test_the_old_scatter_reduce_makes_a_new_tensor(reduce, expected):
    """An integer mean rounds once, so 1, 2 and 6 give 3 in any order."""
    values, index = torch.tensor([1, 2, 5, 6]), torch.tensor([0, 0, 2, 0])
    assert native.tensor_scatter_reduce_ltsl(values, 0, index, reduce, None).tolist() == expected
