"""Quantized tensors against the formulas in NumPy."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtensor as torch

DTYPES = pytest.mark.parametrize(
    ("dtype", "integers"), [(torch.quint8, np.uint8), (torch.qint8, np.int8), (torch.qint32, np.int32)]
)
SCALES = st.sampled_from([0.5, 0.1, 0.013, 3.0])


def noise(*shape):
    return np.random.default_rng(0).normal(0, 20, shape).round(1).astype(np.float32)


def check(found, values, scale, zero_point, integers):
    working = np.float64 if np.ndim(scale) == 0 and integers is not np.int32 else np.float32
    steps = values.astype(working) * (1 / np.float32(scale)) + working(zero_point)
    steps = np.rint(steps.astype(np.float32)).astype(np.float64)
    steps = steps.clip(np.iinfo(integers).min, np.iinfo(integers).max)
    np.testing.assert_array_equal(found.int_repr().numpy(), steps.astype(integers), strict=True)
    np.testing.assert_allclose(found.dequantize().numpy(), (steps - zero_point) * scale, rtol=2e-7)


@DTYPES
@given(scale=SCALES, zero_point=st.integers(0, 127))
def test_per_tensor(dtype, integers, scale, zero_point):
    found = torch.quantize_per_tensor(torch.tensor(noise(5, 41)), scale, zero_point, dtype)
    assert (found.dtype, found.qscheme()) == (dtype, torch.per_tensor_affine)
    assert (found.q_scale(), found.q_zero_point()) == (scale, zero_point)
    check(found, noise(5, 41), scale, zero_point, integers)
    check(found.t()[3:].clone(), noise(5, 41).T[3:], scale, zero_point, integers)
    check(pickle.loads(pickle.dumps(found)), noise(5, 41), scale, zero_point, integers)


@DTYPES
@given(scales=st.lists(SCALES, min_size=3, max_size=3))
def test_per_channel(dtype, integers, scales):
    parameters = torch.tensor(scales, dtype=torch.float64), torch.tensor([0, 5, 100])
    found = copy.deepcopy(torch.quantize_per_channel(torch.tensor(noise(2, 3, 7)), *parameters, 1, dtype))
    assert (found.qscheme(), found.q_per_channel_axis()) == (torch.per_channel_affine, 1)
    assert (found.q_per_channel_scales().tolist(), found.q_per_channel_zero_points().tolist()) == (scales, [0, 5, 100])
    check(found, noise(2, 3, 7), np.array(scales)[:, None], np.array([[0], [5], [100]]), integers)


@DTYPES
def test_halves_round_after_the_zero_point_is_added(dtype, integers):
    found = torch.quantize_per_tensor(torch.tensor([0.5, 1.5, 2.5]), 1.0, 1, dtype)
    assert found.int_repr().tolist() == [2, 2, 4]


def test_copying_comparing_and_extremes():
    x, y = (torch.quantize_per_tensor(torch.tensor([1.0, 2]) * scale, scale, 3, torch.qint8) for scale in (1.0, 0.5))
    assert not torch.equal(x, y) and torch.equal(x.copy_(y), y)
    x.copy_(torch.tensor([2.1, -1]))
    assert (x.max().item(), x.min().item(), y.dequantize().tolist()) == (2, -1, [0.5, 1])


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pooling_keeps_the_parameters(rank):
    x = torch.quantize_per_tensor(torch.tensor(noise(2, 3, *[5] * rank)), 0.5, -3, torch.qint8)
    pool = getattr(torch, f"max_pool{rank}d")
    for found in (getattr(torch, f"quantized_max_pool{rank}d")(x, 3, 2, 1), pool(x, 3, 2, 1)):
        assert found.dtype == torch.qint8 and torch.equal(found.dequantize(), pool(x.dequantize(), 3, 2, 1))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: x + x, "add: .*quantized.*dequantize"),
        (lambda x: x.float(), "quantized"),
        (lambda x: x.q_per_channel_axis(), "per channel"),
        (lambda x: torch.quantize_per_tensor(x.dequantize(), 0.0, 0, torch.qint8), "positive scale"),
        (lambda x: torch.quantize_per_tensor(x.dequantize(), 1.0, 300, torch.quint8), "got 300"),
        (lambda x: torch.quantize_per_tensor(x.dequantize(), 1.0, 0, torch.int8), "qint8"),
    ],
)
def test_refusals(use, message):
    with pytest.raises(RuntimeError, match=message):
        use(torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8))


def test_fake_quantization_passes_gradients_where_nothing_is_clamped():
    x = torch.tensor([-3.0, -0.3, 0.8, 9], requires_grad=True)
    y = torch.fake_quantize_per_tensor_affine(x, 0.5, 2, 0, 7)
    y.backward(torch.tensor([1.0, 2, 3, 4]))
    assert (y.tolist(), x.grad.tolist()) == ([-1, -0.5, 1, 2.5], [0, 2, 3, 0])
    with pytest.raises(RuntimeError, match="zero points from 0 to 7"):
        torch.fake_quantize_per_tensor_affine(x, 0.5, 8, 0, 7)


def test_dynamic_quantization_spans_the_values():
    q = torch.quantize_per_tensor_dynamic(torch.tensor([-5.0, 0, 250]), torch.qint8, False)
    assert (q.q_scale(), q.q_zero_point(), q.int_repr().tolist()) == (1, -123, [-128, -123, 127])
