"""The image kernels on operands that take several blocks, bands and vectors, in every layout.

The reference is the same call on one small piece at a time, whose values the samples check, or else NumPy.
"""

import numpy as np
import pytest

import rtensor as torch
import rtensor.nn.functional as F
from rtensor.testing import assert_close


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def gapped(x):
    return x.new_zeros(*x.shape, 2)[..., 0].copy_(x)


def cropped(x):
    return x.new_zeros(*x.shape[:-1], x.shape[-1] + 3)[..., 1:-2].copy_(x)


LAYOUTS = [torch.clone, channels_last, gapped, cropped]


def with_gradients(function, *inputs, layout=torch.clone, create_graph=False):
    inputs = [x.detach().requires_grad_() for x in inputs]
    y = function(*inputs)
    grad = layout(noise(*y.shape).bfloat16().to(y.dtype))
    return [y, *torch.autograd.grad(y, inputs, grad, create_graph=create_graph)]


def resized(size, mode, **options):
    return lambda x: F.interpolate(x, size[-(x.ndim - 2) :], mode=mode, **options)


ON_PLANES = {
    "nearest": ((2, 19, 40, 31), resized((97, 20), "nearest")),
    "nearest, of a long signal": ((1, 2, 9000), resized((36000,), "nearest-exact")),
    "nearest, shrinking": ((2, 5, 40, 64), resized((20, 16), "nearest-exact")),
    "linear, of a long signal": ((1, 9, 17000), resized((23001,), "linear")),
    "bilinear": ((2, 41, 37, 29), resized((90, 13), "bilinear")),
    "bilinear, in bands": ((1, 3, 150, 140), resized((333, 301), "bilinear", align_corners=True)),
    "bicubic, with rows that nothing reads": ((1, 2, 700, 90), resized((35, 100), "bicubic")),
    "antialiased": ((1, 3, 300, 250), resized((41, 9), "bicubic", antialias=True)),
    "trilinear": ((2, 9, 20, 11, 13), resized((31, 25, 5), "trilinear")),
    "avg_pool1d": ((3, 7, 2500), lambda x: F.avg_pool1d(x, 5, 3, 2, True, False)),
    "avg_pool1d, with long windows": ((1, 2, 17000), lambda x: F.avg_pool1d(x, 300, 1, 150)),
    "avg_pool2d": ((2, 18, 60, 45), lambda x: F.avg_pool2d(x, 3, 2, 1, divisor_override=7)),
    "avg_pool3d": ((1, 10, 30, 9, 21), lambda x: F.avg_pool3d(x, (3, 1, 2), (1, 1, 2), ceil_mode=True)),
    "adaptive_avg_pool2d": ((2, 11, 300, 20), lambda x: F.adaptive_avg_pool2d(x, (2, 33))),
    "max_pool1d": ((2, 19, 3000), lambda x: F.max_pool1d(x, 3, 2, 1, 2)),
    "max_pool2d": ((2, 27, 70, 50), lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True)),
    "max_pool2d, of few planes": ((1, 5, 90, 70), lambda x: F.max_pool2d(x, 2, 1, 1)),
    "max_pool3d": ((1, 9, 21, 20, 19), lambda x: F.max_pool3d(x, (2, 3, 2), (2, 1, 3), dilation=2)),
    "adaptive_max_pool2d": ((2, 25, 61, 47), lambda x: F.adaptive_max_pool2d(x, (70, 5))),
    "max_unpool2d": ((2, 21, 40, 50), lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)),
    "instance_norm": ((2, 11, 100, 90), F.instance_norm),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ON_PLANES)
def test_a_plane_does_not_depend_on_its_neighbours(name, layout):
    shape, function = ON_PLANES[name]
    x = noise(*shape).bfloat16()

    def one_by_one(x):
        planes = torch.cat([function(plane) for plane in x.flatten(0, 1)[:, None, None]])
        return planes.reshape(*x.shape[:2], *planes.shape[2:])

    expected = with_gradients(one_by_one, x.double())
    for dtype, tolerance in [(torch.float64, 1e-12), (torch.float32, 2e-5), (torch.bfloat16, 1e-2)]:
        found = with_gradients(function, layout(x.to(dtype)), layout=layout)
        assert_close(found, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


@pytest.mark.parametrize("name", [name for name in ON_PLANES if "max" not in name and "norm" not in name])
def test_a_gradient_is_the_transpose(name):
    shape, function = ON_PLANES[name]
    y, grad = with_gradients(function, x := noise(*shape, dtype=torch.float64))
    assert_close((y * noise(*y.shape).bfloat16()).sum(), (x * grad).sum(), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("shape", [(2, 3, 300, 200), (1, 1, 2, 20000)])
def test_bands_agree_with_matrices(shape):
    x, size = noise(*shape, dtype=torch.float64), (411, 77)

    def matrix(old, new):
        places = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
        return np.maximum(1 - abs(places[:, None] - np.arange(old)), 0)

    down, across = map(matrix, shape[2:], size)
    np.testing.assert_allclose(F.interpolate(x, size, mode="bilinear"), down @ (x.numpy() @ across.T), atol=1e-10)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_bytes_do_not_depend_on_the_layout(layout):
    pixels = (noise(2, 3, 250, 210) * 99).to(torch.int64).byte()
    for function in (resized((64, 300), "bicubic", antialias=True), resized((300, 64), "nearest")):
        expected = torch.cat([function(plane) for plane in pixels.split(1, 1)], 1)
        assert torch.equal(function(layout(pixels)), expected)
    smooth = resized((99, 131), "bilinear", antialias=True)
    assert_close(smooth(layout(pixels)).float(), smooth(pixels.float()), rtol=0, atol=1.02)


def test_a_long_window_does_not_drift():
    assert F.adaptive_avg_pool1d(torch.full((1, 1, 200_000), 0.1), 2).tolist() == [[[np.float32(0.1)] * 2]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64, torch.int8, torch.int64])
def test_the_first_maximum_and_the_last_nan_win(dtype):
    x = noise(2, 21, 6, 8).round().to(dtype)
    if dtype.is_floating_point:
        x[noise(*x.shape) > 1.5], x[0, :, :3] = torch.nan, -torch.inf
    values, indices = F.max_pool2d(channels_last(x), (3, 2), return_indices=True)
    windows = x.double().unfold(2, 3, 3).unfold(3, 2, 2).flatten(-2).numpy()
    is_nan = np.isnan(windows)
    taps = np.where(is_nan.any(-1), 5 - is_nan[..., ::-1].argmax(-1), windows.argmax(-1))
    np.testing.assert_array_equal(values.double(), windows.max(-1))
    np.testing.assert_array_equal(indices, (np.arange(2)[:, None] * 3 + taps // 2) * 8 + np.arange(4) * 2 + taps % 2)


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_maxima_of_long_rows_need_no_indices(dtype, stride):
    x = noise(2, 5, 13, 1201, dtype=dtype)
    x[x > 3] = torch.nan
    window = (2, 3), stride, 1, (1, 2), True
    assert_close(F.max_pool2d(x, *window), F.max_pool2d(x, *window, True)[0], rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("index", [-1, 16, 2**40])
def test_unpooling_refuses_an_index_outside_the_plane(index):
    with pytest.raises(RuntimeError, match=f"max_unpool2d.*{index}"):
        F.max_unpool2d(torch.ones(1, 1, 2, 2), torch.tensor([[[[0, 1], [index, 3]]]]), 2)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
def test_patches_that_do_not_overlap_fold_back(dtype, layout):
    x = noise(2, 13, 70, 61, dtype=dtype)
    columns = F.unfold(layout(x), (2, 3), padding=1, stride=(2, 3))
    patches = F.pad(x, [1] * 4).unfold(2, 2, 2).unfold(3, 3, 3)
    assert torch.equal(columns, patches.permute(0, 1, 4, 5, 2, 3).reshape(columns.shape))
    assert torch.equal(F.fold(layout(columns), (70, 61), (2, 3), padding=1, stride=(2, 3)), x)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize(
    ("shape", "points", "layout", "align_corners"),
    [
        ((1, 3, 9, 14), (50, 43), channels_last, False),
        ((1, 7, 280, 270), (140, 140), torch.clone, True),
        ((2, 27, 9, 14), (13, 11), torch.clone, True),
        ((1, 261, 5, 1), (3, 4), channels_last, False),
        ((1, 9, 4, 5, 6), (3, 7, 7), gapped, False),
        ((2, 2, 4, 5, 6), (3, 2, 3), cropped, True),
    ],
)
def test_sampling_agrees_with_its_composite(shape, points, layout, align_corners, mode, padding):
    x, grid = noise(*shape, dtype=torch.float64), noise(shape[0], *points, len(points), dtype=torch.float64) * 1.5

    def sample(x, grid):
        return F.grid_sample(x, grid, mode, padding, align_corners)

    # The gradients are composed if a graph is wanted, and the samples are the transpose of that of the images.
    y, *expected = with_gradients(sample, x, grid, create_graph=True)
    assert_close((y * noise(*y.shape).bfloat16()).sum(), (x * expected[0]).sum())
    assert_close(with_gradients(sample, layout(x), layout(grid), layout=layout), [y, *expected])
    if shape[-1] < 100:  # In larger images, rounding takes some points across the edge of a pixel.
        single = with_gradients(sample, layout(x.float()), grid.float())
        assert_close(single, [y, *expected], rtol=1e-3, atol=1e-3, check_dtype=False)


@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_a_point_outside_reads_nothing(mode, channels):
    grid = torch.tensor([torch.nan, torch.inf, -torch.inf, 3e38, -9.0]).reshape(1, 5, 1, 1).expand(1, 5, 2, 2)
    found = with_gradients(lambda *both: F.grid_sample(*both, mode), torch.full((1, channels, 3, 3), torch.nan), grid)
    assert not any(each.any() for each in found)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(70, 600), (9000, 3), (33, 69, 3, 3), (2, 3, 200, 190), (5, 39, 9, 11), (3, 6, 50)])
@pytest.mark.parametrize("kind", ["training", "running", "groups"])
def test_norms_agree_with_their_definitions(kind, shape, layout):
    count, others = shape[1], [0, *range(2, len(shape))]
    inputs = [(noise(*shape) + 30).double(), noise(count).double(), noise(count).double().cos()]
    running = [noise(count).double() + 30, noise(count).double().exp()]

    def shaped(values):
        return values.reshape(-1, *[1] * (len(shape) - 2))

    def defined(x, weight, bias):
        parts = x.reshape(len(x), 3 if count > 3 else 1, -1) if kind == "groups" else x
        variance, mean = torch.var_mean(parts, 2 if kind == "groups" else others, correction=0, keepdim=True)
        mean, variance = map(shaped, running) if kind == "running" else (mean, variance)
        return ((parts - mean) / (variance + 1e-5).sqrt()).reshape(shape) * shaped(weight) + shaped(bias)

    def fused(x, *affine):
        if kind == "groups":
            return F.group_norm(x, 3 if count > 3 else 1, *affine)
        return F.batch_norm(x, *[each.to(x.dtype, copy=True) for each in running], *affine, kind == "training")

    expected = with_gradients(defined, *inputs)
    for dtype, tolerance in [(torch.float64, 1e-9), (torch.float32, 1e-3)]:
        x, *affine = (each.to(dtype) for each in inputs)
        found = with_gradients(fused, layout(x), *affine, layout=layout)
        assert_close(found, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [1, 4, 5, 99])
def test_local_responses_agree_with_their_definition(size, layout):
    x = noise(2, 23, 19, 17, dtype=torch.float64)

    def defined(x):
        means = F.pad(x * x, [0, 0, 0, 0, size // 2, (size - 1) // 2]).unfold(1, size, 1).mean(-1)
        return x / (2 + 0.7 * means) ** 0.6

    found = with_gradients(lambda x: F.local_response_norm(x, size, 0.7, 0.6, 2), layout(x), layout=layout)
    assert_close(found, with_gradients(defined, x), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("dim", [0, 1, 2, -1])
@pytest.mark.parametrize("scale", [1, 1e12, 1e-12])
def test_weight_norm_agrees_with_its_definition(scale, dim):
    v, others = noise(70, 300, 5), [at for at in range(3) if at != dim]
    g = v.sum(others, keepdim=True).cos()
    expected = with_gradients(lambda v, g: v * g / v.square().sum(others, keepdim=True).sqrt(), v.double(), g.double())
    found = with_gradients(lambda v, g: torch._weight_norm(v * scale, g, dim), v, g)
    assert_close(found, expected, rtol=1e-4, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("layout", [gapped, cropped, lambda x: x.T.contiguous().T, lambda x: x[:1].expand_as(x)])
def test_rows_are_normalised_where_they_lie(layout):
    x, weight = layout(noise(150, 700)), noise(700)

    def normalised(x, weight):
        return F.layer_norm(x, [700], weight, weight)

    found = with_gradients(normalised, x, weight, layout=layout)
    expected = with_gradients(normalised, x.contiguous(), weight, layout=lambda grad: layout(grad).contiguous())
    assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_results_do_not_depend_on_the_threads(layout):
    x, grid, threads = layout(noise(2, 20, 90, 80)), noise(2, 50, 50, 2), torch.get_num_threads()
    functions = [
        lambda x: F.batch_norm(x, None, None, training=True),
        lambda x: F.group_norm(x, 2),
        lambda x: F.grid_sample(x, grid),
        lambda x: F.max_pool2d(x, 3, 1),
        resized((131, 40), "bicubic"),
    ]
    results = []
    try:
        for count in (1, 5):
            torch.set_num_threads(count)
            results.append([with_gradients(function, x) for function in functions])
    finally:
        torch.set_num_threads(threads)
    assert_close(*results, rtol=0, atol=0)
