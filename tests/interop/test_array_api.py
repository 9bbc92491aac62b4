"""The array API namespace against NumPy's, above all where the standard and PyTorch differ."""

import array
import ctypes

import numpy as np
import pytest

import rtensor as torch

VALUES = {
    "x": np.array([[3.0, -1.0, 2.0], [0.0, 5.0, 2.0]]),
    "stack": np.random.default_rng(0).normal(size=(3, 3, 3)),
    "small": np.array([200, 100, 3], np.uint8),
    "wide": np.array(1000, np.int32),
    "odd": np.array([np.nan, -0.0, 1.0, np.nan, 1.0]),
    "z": np.array([1 + 2j, 1 - 2j, 0.5 + 1.5j, 1 + 2j]),
    "at": np.array([[-1], [0]], np.int8),
}
EXPRESSIONS = """
xp.add(small, wide); xp.subtract(2, x); xp.maximum(x, 1); xp.equal(x, 2); xp.where(small > 3, small, wide)
xp.sign(odd); xp.sign(z); xp.round(z); xp.conj(z); xp.signbit(xp.remainder(odd[1:3], -1.0)); xp.bitwise_invert(small)
xp.clip(x, min=0); xp.clip(small); xp.astype(x, xp.int8); xp.arange(5, 2); xp.arange(5, 0, -2)
xp.eye(2, 4, k=1, dtype=xp.int8); xp.linspace(0, 1, 4, endpoint=False, dtype=xp.float64); xp.meshgrid(small, small[:2])
xp.sum(small); xp.sum(x, axis=()); xp.prod(stack, axis=(0, -1), keepdims=True); xp.max(x, axis=1); xp.all(small)
xp.std(x, axis=0); xp.var(x, correction=1); xp.min(wide); xp.count_nonzero(x, axis=0, keepdims=True)
xp.cumulative_sum(small, include_initial=True); xp.cumulative_prod(x, axis=1, include_initial=True); xp.diff(x)
xp.concat([x, small], axis=None); xp.flip(x); xp.roll(x, 1, axis=(0, 1)); xp.repeat(x, small[2:], axis=0)
xp.take(x, at[:, 0], axis=-1); xp.take(small, small[2:] - 1); xp.take_along_axis(x, at, axis=1); xp.unstack(x, axis=1)
xp.nonzero(x); xp.sort(x); xp.argmax(x, axis=1, keepdims=True); xp.searchsorted(x[1, :2], x, side="right")
xp.unique_all(odd); xp.unique_inverse(x); xp.unique_counts(z); xp.unique_counts(x[:0]); xp.tile(small, (2, 1))
xp.matmul(x, small); xp.vecdot(z, z); xp.tensordot(stack, x, axes=([0], [1])); xp.linalg.cross(x, x[0])
xp.linalg.solve(stack, stack[0]); xp.linalg.trace(stack, offset=1); xp.linalg.vector_norm(x, axis=(), ord=1)
xp.linalg.slogdet(stack); xp.linalg.pinv(x); xp.fft.ihfft(x, axis=0); xp.fft.rfftn(stack, s=(2, 4), axes=(0, 2))
xp.less(small, -1); xp.equal(small, -56); xp.greater(300, small); xp.not_equal(small, 456); xp.diff(x, 2)
xp.clip(small, -1, 300); xp.full((2,), stack[0, 0, 0]); xp.tensordot(stack, stack); xp.tensordot(x, x, axes=0)
xp.searchsorted(xp.astype(x[1, :2], xp.float32), x[1, 1] + 1e-12)
"""
xp = torch.ones(1).__array_namespace__()


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().replace("\n", "; ").split("; "))
def test_it_agrees_with_numpy(expression):
    found = eval(expression, {"xp": xp} | {name: torch.tensor(value) for name, value in VALUES.items()})
    expected = eval(expression, {"xp": np} | VALUES)
    pairs = zip(found, expected, strict=True) if isinstance(expected, tuple | list) else [(found, expected)]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours.numpy(), theirs, rtol=1e-12, atol=1e-12, strict=True)


def test_dtypes():
    assert xp.result_type(torch.tensor(1), xp.int8, 2) is xp.int64 and xp.result_type(xp.float64, 1j) is xp.complex128
    assert [xp.can_cast(xp.uint8, to) for to in (xp.int8, xp.int16, xp.uint64, xp.float32)] == [0, 1, 1, 0]
    assert xp.finfo(torch.tensor(1j)).dtype is xp.float32 and xp.iinfo(xp.uint16).max == 65535
    assert list(xp.__array_namespace_info__().dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]


def test_a_number_beyond_the_dtype_does_not_wrap_around():
    x = torch.tensor([4, 200], dtype=torch.uint8)
    assert xp.divide(x, -2).tolist() == [-2, -100] and xp.divide(400, x).tolist() == [100, 2]
    assert xp.add(x, -1).tolist() == [3, 199]
    assert xp.clip(x, torch.tensor(-1), torch.tensor([3, 256])).tolist() == [3, 200]
    for dtype in xp.int64, xp.uint64:
        large = torch.tensor([2**40 + 1], dtype=dtype)
        assert xp.clip(large, 0.0, xp.inf).item() == xp.clip(large, max=torch.tensor(xp.inf)).item() == 2**40 + 1
    with pytest.raises(OverflowError, match="maximum: expected a number that fits"):
        xp.maximum(x, -1)


@pytest.mark.parametrize(
    "buffer",
    [
        array.array("d", [0.1, 2]),
        array.array("H"),
        bytearray(b"ab"),
        (ctypes.c_int32 * 2 * 1)((1, -2)),
        ctypes.c_bool(True),
        memoryview(VALUES["z"]),
        memoryview(VALUES["x"].T),
        memoryview(bytes(range(9)))[1:].cast("i"),
    ],
    ids=lambda buffer: memoryview(buffer).format,
)
def test_a_buffer_keeps_its_dtype_and_shape(buffer):
    np.testing.assert_array_equal(xp.asarray(buffer).numpy(), np.asarray(buffer), strict=True)


def test_a_buffer_is_copied_as_told():
    buffer = array.array("d", [0, 0, 0])
    xp.asarray(buffer, copy=True)[0] = 1
    xp.asarray(buffer, copy=False)[1] = 1
    assert list(buffer) == xp.asarray(buffer, dtype=xp.int8).tolist() == [0, 1, 0]


def test_positive_is_a_copy():
    xp.positive(x := torch.zeros(1))[0] = 1
    assert x.item() == 0


def test_reshape_copies_as_told():
    x = torch.zeros(2, 3)
    xp.reshape(x, (6,), copy=True)[0] = 1
    xp.reshape(x, (6,), copy=False)[1] = 1
    assert x[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: xp.reshape(x.T, (6,), copy=False), "reshape: expected a shape that needs no copy"),
        (lambda x: xp.squeeze(x, 0), "squeeze: expected axes of size 1"),
        (lambda x: xp.take(x, x[0], axis=0), "take: expected integers"),
        (lambda x: xp.cumulative_sum(x), "cumulative_sum: expected an axis"),
        (lambda x: xp.vecdot(x, x[:, :1]), "vecdot: expected equal sizes"),
        (lambda x: xp.tensordot(x, x[:1]), "tensordot: expected equal sizes"),
        (lambda x: xp.take_along_axis(x, torch.tensor([[-4]])), "out of bounds"),
        (lambda x: xp.asarray(memoryview(b"abc")[::2], copy=False), "asarray: expected a contiguous"),
        (lambda x: xp.asarray(memoryview(np.ones(1, ">f8"))), "asarray: expected a buffer of numbers"),
        (lambda x: xp.where(x > 0, x), "where: expected both"),
        (lambda x: xp.add(1, 2), "add: expected at least one array"),
        (lambda x: x.__array_namespace__(api_version="2019.12"), "2024.12"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        call(torch.zeros(2, 3))


def test_gradients_pass_through():
    x = torch.tensor([2.0, 3.0], requires_grad=True)
    xp.prod(xp.asarray(x).to_device("cpu")).backward()
    assert x.grad.tolist() == [3, 2]
