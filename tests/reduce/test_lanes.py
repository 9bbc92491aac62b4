"""The kernels along a dimension, in shapes that run their vectors along lanes and across them, and on threads."""

import numpy as np
import pytest
from scipy import special

import rtensor as torch
from arrays import EPSILON, contiguous, gapped, rounded, to_numpy, transposed

each_layout = pytest.mark.parametrize("layout", [contiguous, transposed, gapped])
each_shape = pytest.mark.parametrize("shape", [(2500, 5), (70, 330), (9, 40, 11), (4200, 9)], ids=str)
each_float = pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)


def noise(shape, dtype, seed=0):
    return rounded(np.random.default_rng(seed).normal(size=shape), dtype)


def assert_near(found, expected, dtype):
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(to_numpy(found), expected, 0, max(4 * EPSILON[dtype], 1e-12) * scale)


def gradient(function, x, grad, **options):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, grad, **options)[0]


@each_layout
@each_shape
@each_float
def test_softmax_and_its_gradients(shape, layout, dtype):
    values, weights = noise(shape, dtype), noise(shape, dtype, 1)
    values.flat[::97] = -np.inf
    x, grad = layout(values, dtype), layout(weights, dtype)
    for dim in range(len(shape)):
        y, log_y = x.softmax(dim), x.log_softmax(dim)
        assert_near(y, special.softmax(values, dim), dtype)
        assert_near(log_y, special.log_softmax(values, dim), dtype)
        assert_near(x.logsumexp(dim), special.logsumexp(values, dim), dtype)
        shares, logs = (to_numpy(result).astype(float) for result in (y, log_y))
        expected = shares * (weights - (weights * shares).sum(dim, keepdims=True))
        assert_near(gradient(lambda x, dim=dim: x.softmax(dim), x, grad), expected, dtype)
        expected = weights - np.exp(logs) * weights.sum(dim, keepdims=True)
        assert_near(gradient(lambda x, dim=dim: x.log_softmax(dim), x, grad), expected, dtype)


def test_lanes_side_by_side_treat_infinities_and_nan_as_single_ones_do():
    x = torch.tensor([[0, torch.inf, 1], [-torch.inf] * 3, [1, torch.nan, 2], [0, -40, -torch.inf]]).repeat(4, 1)
    for function in torch.softmax, torch.log_softmax, torch.logsumexp:
        np.testing.assert_array_equal(function(x, 1), torch.stack([function(row, 0) for row in x]))


@each_layout
@each_shape
@each_float
def test_scans_and_their_gradients(shape, layout, dtype):
    values, weights = rounded(np.exp(noise(shape, dtype) / 64), dtype), noise(shape, dtype, 1)
    values.flat[::1009] = 0
    x, grad = layout(values, dtype), layout(weights, dtype)
    for dim in range(len(shape)):
        assert_near(x.cumsum(dim), values.cumsum(dim), dtype)
        assert_near(x.cumprod(dim), values.cumprod(dim), dtype)
        assert_near(gradient(lambda x, dim=dim: x.cumsum(dim), x, grad), np.flip(np.flip(weights).cumsum(dim)), dtype)
        # A gradient that is itself recorded is composed of other operators.
        for function, given in (torch.cumprod, grad), (torch.prod, grad.select(dim, 0)):
            along = lambda x, dim=dim, function=function: function(x, dim)  # noqa: E731
            expected = gradient(along, x.double(), given.double(), create_graph=True)
            assert_near(gradient(along, x, given), to_numpy(expected), dtype)


@pytest.mark.parametrize(
    ("dtype", "factors"),
    [
        (torch.float32, [1e-30, 1e-30, 2]),
        (torch.float32, [1e30, 1e30, 1e-25]),
        (torch.float32, [1e-30] * 12),
        (torch.float64, [1e-200, 1e-200, 2]),
        (torch.float64, [1e200, 1e100, 2]),
        (torch.float64, [0, 3, 2]),
    ],
)
def test_the_gradient_of_a_product_that_is_out_of_range(dtype, factors):
    x = torch.tensor(factors, dtype=dtype)
    others = [np.delete(x.double().numpy(), at).prod() for at in range(len(x))]
    np.testing.assert_allclose(gradient(torch.prod, x, None), torch.tensor(others).to(dtype), 4 * EPSILON[dtype])


@each_layout
@each_float
def test_reductions_that_count_or_skip(layout, dtype):
    values = rounded(noise((150, 700), dtype).round(1), dtype)
    values[3], values[:, 5] = 1, 0
    holed = np.where(values > 2, np.nan, values)
    x, y = layout(values, dtype), layout(holed, dtype)
    for dim in 0, 1, (0, 1):
        assert_near(y.nansum(dim), np.nansum(holed, dim), dtype)
        assert_near(y.nanmean(dim), np.nanmean(holed, dim), dtype)
        for name in "count_nonzero", "any", "all":
            for tensor, array in (y[:, 6:], holed[:, 6:]), (x.long(), values.astype(int)), (x > 1, values > 1):
                np.testing.assert_array_equal(getattr(tensor, name)(dim), getattr(np, name)(array, dim))
        for power in 0, 1, 3, 0.5, np.inf, -np.inf:
            assert_near(x.norm(power, dim), np.linalg.vector_norm(values, axis=dim, ord=power), dtype)
        ties = values == values.max(dim, keepdims=True)
        found = gradient(lambda x, dim=dim: x.amax(dim).sum(), x, None)
        assert_near(found, ties / ties.sum(dim, keepdims=True), dtype)


@each_float
def test_softmax_of_a_lane_that_threads_share(dtype):
    values = noise(70_003, dtype)
    x = contiguous(values, dtype)
    for name in "softmax", "log_softmax", "logsumexp":
        assert_near(getattr(x, name)(0), np.asarray(getattr(special, name)(values, 0)), dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=str)
def test_every_length_of_tail_counts_each_element_once(dtype):
    for size in range(1, 300):
        values = np.arange(-9, 2 * size - 9).reshape(2, size)
        x = contiguous(values, dtype)
        assert x.sum(1).tolist() == x.nansum(1).tolist() == values.sum(1).tolist()
        assert x.count_nonzero(1).tolist() == np.count_nonzero(values, 1).tolist()


@pytest.mark.parametrize("factors", [[0.1] * 30 + [10.0] * 45, [1.0, 0, 0] + [2.0] * 200], ids=["dip", "zeros"])
@pytest.mark.parametrize("lanes", [1, 9])
def test_the_gradient_of_a_running_product_whose_later_factors_overflow(lanes, factors):
    x = torch.tensor(factors)[:, None].repeat(1, lanes)
    expected = gradient(lambda x: x.cumprod(0).sum(), x.double(), None, create_graph=True)
    np.testing.assert_allclose(gradient(lambda x: x.cumprod(0).sum(), x, None), expected.detach(), 1e-6)


def test_the_gradient_of_a_sum_of_magnitudes_has_a_derivative():
    assert gradient(lambda x: x.norm(1), torch.tensor([1.0, -2]), None, create_graph=True).requires_grad


@each_layout
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_the_bounds_of_many_elements(layout, dtype):
    values = np.random.default_rng(0).integers(-100, 100, (300, 301))
    # As floats, the bits of the widest integers would be NaN.
    values[7, 300], values[299, 0] = (-(2**51) - 1, 2**63 - 2) if dtype == torch.int64 else (-128, 256)
    x = layout(values, dtype)
    least, greatest = torch.aminmax(x)
    assert (least.item(), greatest.item(), least.dtype, least.shape) == (values.min(), values.max(), dtype, ())
    if dtype.is_floating_point:
        x[150, 3] = torch.nan
        assert all(bound.isnan() for bound in torch.aminmax(x))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("special", [np.inf, np.nan, 0.0, 5e-324, 2.0])
def test_the_extremes_of_a_row_of_doubles(special, sign):
    for rest in -np.inf, -1.0, -0.0, 1.0, np.inf:
        values = np.full(100, rest)
        values[41] = np.copysign(special, sign)
        x = torch.tensor(values)
        np.testing.assert_equal([x.amin().item() + 0, x.amax().item() + 0], [values.min() + 0, values.max() + 0])
