"""complex32 stores two float16 values, and computes in complex64."""

import operator
import pickle
import warnings
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtensor as torch
from arrays import ALL, to_numpy
from calls import Call, as_list, drawn
from samples import SAMPLES
from test_operators import REFUSALS, each, routes_of, run

VALUES = [1.5 + 2j, -0.25j, 3 + 0j]


def halves():
    return torch.tensor(VALUES, dtype=torch.complex32)


def test_the_parts_are_float16():
    x = halves()
    assert (x.element_size(), x.is_complex(), torch.chalf) == (4, True, torch.complex32)
    assert (x.real.dtype, x.imag.tolist(), x.abs().dtype) == (torch.float16, [2, -0.25, 0], torch.float16)
    for rebuilt in torch.complex(x.real, x.imag), torch.view_as_complex(torch.view_as_real(x)):
        assert (rebuilt.dtype, rebuilt.tolist()) == (torch.complex32, VALUES)
    assert torch.tensor(1 / 3 + 1e5j).to(torch.complex32).item() == complex(1365 / 4096, float("inf"))


@pytest.mark.filterwarnings("ignore:.*imaginary")
@pytest.mark.parametrize("dtype", ALL)
def test_conversions(dtype):
    assert halves().to(dtype).tolist() == torch.tensor(VALUES).to(dtype).tolist()
    assert torch.tensor([1, 0]).to(dtype).to(torch.complex32).tolist() == [1, 0]


def test_printing_and_pickling():
    assert repr(halves()[:1]) == "tensor([1.5000+2.j], dtype=rtensor.complex32)"
    copy = pickle.loads(pickle.dumps(halves()))
    assert (copy.dtype, copy.tolist()) == (torch.complex32, VALUES)


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_rounds_once(operation):
    result = operation(halves(), halves().flip(0).conj())
    expected = operation(torch.tensor(VALUES), torch.tensor(VALUES).flip(0).conj()).to(torch.complex32)
    assert (result.dtype, result.tolist()) == (torch.complex32, expected.tolist())


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (torch.int64, torch.complex32),
        (torch.float16, torch.complex32),
        (torch.bfloat16, torch.complex64),
        (torch.float32, torch.complex64),
        (torch.float64, torch.complex128),
    ],
)
def test_promotion(other, expected):
    assert (halves() * torch.ones(3, dtype=other)).dtype == expected


def test_gradient():
    x = halves().requires_grad_()
    (x * x).real.sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (torch.complex32, [2 * value.conjugate() for value in VALUES])


@each(SAMPLES)
@settings(max_examples=2)
@given(data=st.data())
def test_an_operator_refuses_or_agrees_with_complex64(sample, data):
    call = Call(sample, data.draw(drawn(sample)), torch.complex64)
    route, rounded = routes_of(call)[0], [torch.tensor(values).to(torch.complex32) for values in call.values]

    def results(dtype):
        call.dtype, inputs = dtype, [x.to(dtype, copy=True).conj() for x in rounded]
        return [y for y in as_list(run(route, *call.tensors(inputs=inputs))) if isinstance(y, torch.Tensor)]

    with suppress(*REFUSALS), warnings.catch_warnings(action="ignore"):  # a panic is a SystemError
        narrow, wide = results(torch.complex32), results(torch.complex64)
        if torch.complex64 in sample.dtypes and sample.strided:
            for ours, theirs in zip(sample.invariants(*narrow), sample.invariants(*wide), strict=True):
                ours, theirs = (to_numpy(y.to(torch.complex64)) for y in (ours, theirs))
                sample.compare(ours, theirs, sample.slack * 2**-7, scale=1)
