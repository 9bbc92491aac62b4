"""Convolution and pooling at sizes that cross the kernels' tiles, and their refusals."""

import numpy as np
import pytest

import rtensor as torch
import rtensor.nn.functional as F
from samples.nn.convolution import conv, conv_backward, conv_transpose
from samples.nn.pool import max_pool

# The input's shape, the weight's, the stride, the padding and the groups.
LARGE = [
    ((3, 130, 9, 11), (20, 130, 3, 3), 1, 1, 1),  # several blocks of channels, and tiles that span images
    ((2, 3, 75, 131), (17, 3, 7, 7), 2, 3, 1),
    ((1, 70, 7, 7), (101, 70, 3, 3), 2, 1, 1),  # one tile, whose output channels the threads share
    ((3, 600, 7, 7), (100, 300, 1, 1), 1, 0, 2),
    ((70, 6, 3, 2), (4, 3, 2, 2), 1, 0, 2),
    ((1, 4, 120, 90), (2, 4, 1, 1), 1, 0, 1),
    ((2, 5, 70, 67), (5, 1, 3, 3), 1, 1, 5),
    ((2, 3, 101, 135), (3, 1, 5, 4), 2, 2, 3),
    ((40, 8, 7, 7), (8, 1, 3, 3), 1, 1, 8),
    ((1, 2, 380, 370), (2, 1, 2, 3), 1, 1, 2),  # several tiles of one plane
    ((5, 4, 260, 250), (4, 2, 2, 3), 3, 1, 2),
    ((3, 40, 9, 9), (40, 1, 3, 3), 2, 1, 40),  # vectors of groups
    ((2, 19, 12, 21), (19, 1, 5, 5), 1, 2, 19),
    ((2, 150, 30, 3), (150, 1, 3, 3), 1, 1, 150),
    ((2, 24, 13, 12), (19, 24, 1, 1), 1, 0, 1),  # a matrix product
    ((2, 20, 13, 12), (280, 20, 1, 1), 2, 0, 1),  # inputs that no output reads
    ((6, 8, 200, 190), (16, 8, 2, 2), 1, 0, 1),  # a long sum for the weight
]


def whole_numbers(rng, shape):
    """Their sums are exact in any order."""
    return rng.integers(-2, 3, shape).astype(np.float64)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("shape", "filters", "stride", "padding", "groups"), LARGE)
def test_large_convolutions(shape, filters, stride, padding, groups, dtype, memory_format):
    rng = np.random.default_rng(0)
    x, w, bias = (whole_numbers(rng, sizes) for sizes in (shape, filters, filters[0]))
    expected = conv(x, w, bias, stride, padding, 1, groups)
    grad = whole_numbers(rng, expected.shape)
    leaves = [torch.tensor(x, dtype=dtype).contiguous(memory_format=memory_format)]
    leaves = [
        leaf.requires_grad_() for leaf in [*leaves, torch.tensor(w, dtype=dtype), torch.tensor(bias, dtype=dtype)]
    ]
    y = F.conv2d(*leaves, stride, padding, 1, groups)
    assert y.is_contiguous(memory_format=memory_format)
    found = [y.detach(), *torch.autograd.grad(y, leaves, torch.tensor(grad, dtype=dtype))]
    gradients = conv_backward(x, grad, w, [padding] * 2, stride, 1, groups, [True] * 3)
    for actual, wanted in zip(found, [expected, *gradients], strict=True):
        np.testing.assert_array_equal(actual.numpy(), wanted)


def in_some_layout(rng, values, dtype):
    x = torch.tensor(values).to(dtype)
    last = x.movedim(1, -1).contiguous().movedim(-1, 1)
    return [x, last, torch.stack([x, x + 1], -1)[..., 0], x.mT.contiguous().mT][rng.integers(4)]


@pytest.mark.parametrize("seed", range(12))
def test_windows_of_every_kind(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        rank = int(rng.integers(1, 4))
        groups, inputs, outputs = [(1, 3, 21), (1, 9, 2), (3, 2, 5), (2, 8, 16), (11, 1, 1), (2, 1, 3)][rng.integers(6)]
        kernel, stride, dilation, padding = (
            rng.choice(choices, rank) for choices in ([1, 2, 3, 4], [1, 1, 2, 3, 6], [1, 1, 2, 4], [0, 1, 2, 5])
        )
        counts = rng.integers(1, [[200], [20, 30], [4, 5, 9]][rank - 1])
        extra = rng.integers(0, stride)
        spanned = (counts - 1) * stride + (kernel - 1) * dilation + 1 + extra
        padding = np.minimum(padding, (spanned - 1) // 2)
        batch = rng.integers(1, 4)
        x = whole_numbers(rng, (batch, groups * inputs, *(spanned - 2 * padding)))
        y = whole_numbers(rng, (batch, groups * outputs, *counts))
        w = whole_numbers(rng, (groups * outputs, inputs, *kernel))
        dtype = [torch.float32, torch.float32, torch.float64, torch.bfloat16, torch.int16, torch.int64][rng.integers(6)]
        images, grads, filters = (in_some_layout(rng, values, dtype) for values in (x, y, w))
        window = stride.tolist(), padding.tolist(), dilation.tolist()
        for is_transposed, source, channels in (False, images, y.shape[1]), (True, grads, x.shape[1]):
            bias = whole_numbers(rng, channels)
            arguments = torch.tensor(bias).to(dtype), *window, is_transposed, extra.tolist(), groups
            expected = (
                conv_transpose(y, w, bias, stride, padding, extra, groups, dilation)
                if is_transposed
                else conv(x, w, bias, stride, padding, dilation, groups)
            )
            assert torch.equal(torch.convolution(source, filters, *arguments), torch.tensor(expected).to(dtype))
        if dtype in (torch.float32, torch.float64):
            result = torch.convolution(images, filters.requires_grad_(), None, *window, False, [0], groups)
            (found,) = torch.autograd.grad(result, filters, grads)
            # The result is linear in the weight, so a random direction checks every element.
            direction = rng.integers(1, 1000, w.shape).astype(np.float64)
            along = conv(x, direction, None, stride, padding, dilation, groups)
            assert (found.numpy() * direction).sum() == (along * y).sum()


@pytest.mark.parametrize(("channels", "groups"), [(3, 3), (16, 16), (2, 1), (16, 1)])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_nan_pixel_spoils_only_the_sums_that_it_is_in(channels, groups, memory_format):
    x = torch.ones(2, channels, 9, 11).contiguous(memory_format=memory_format)
    x[:, :, 4, 10] = torch.nan
    w = torch.ones(channels, channels // groups, 2, 3, requires_grad=True)
    y = F.conv2d(x, w, groups=groups)
    assert y.isnan().sum() == y[:, :, 3:5, 8].isnan().sum() == 4 * channels
    assert torch.autograd.grad(y.sum(), w)[0].isnan().sum((0, 1, 2)).tolist() == [0, 0, w.numel() // 3]


def test_a_vast_stride_or_dilation_visits_only_the_input():
    x, w, vast = torch.ones(1, 1, 2, 2, 2, requires_grad=True), torch.ones(1, 1, 3, 3, 3, requires_grad=True), 2**30
    for stride, size in (vast, 1), (1, 8):
        y = F.conv3d(x, w, None, stride, vast, vast).sum()
        assert [value.sum().item() for value in (y, *torch.autograd.grad(y, (x, w)))] == [size] * 3


@pytest.mark.parametrize(("shape", "filters", "stride", "padding", "groups"), LARGE)
def test_threads_do_not_change_a_convolution(shape, filters, stride, padding, groups):
    x, w = torch.randn(shape, requires_grad=True), torch.randn(filters, requires_grad=True)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            y = F.conv2d(x, w, None, stride, padding, 1, groups)
            results.append([y, *torch.autograd.grad(y, (x, w), y)])
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_large_pools(stride, memory_format):
    rng = np.random.default_rng(0)
    x = rng.choice(np.float32([-np.inf, 0, 1, np.nan]), (2, 19, 83, 101), p=[0.8, 0.09, 0.09, 0.02])
    window = [3, 3], [stride] * 2, [1, 1], [1, 2], True
    images = torch.tensor(x).contiguous(memory_format=memory_format)
    values, indices = max_pool(2, x, *window)
    found = [F.max_pool2d(images, *window), *F.max_pool2d_with_indices(images, *window)]
    for actual, expected in zip(found, [values, values, indices], strict=True):
        assert actual.is_contiguous(memory_format=memory_format)
        np.testing.assert_array_equal(actual.numpy(), expected)


def test_a_window_of_padding_alone_has_no_index_or_gradient():
    x = torch.ones(1, 2, requires_grad=True)
    values, indices = F.max_pool1d(x, 2, 1, 1, 3, return_indices=True)
    assert (values.tolist(), indices.tolist()) == ([[-np.inf]], [[-1]])
    assert torch.autograd.grad(values.sum(), x)[0].tolist() == [[0, 0]]


def test_a_vast_window_visits_only_the_input():
    assert F.max_pool3d(torch.arange(8.0).view(1, 2, 2, 2), 2**30, padding=2**29).flatten().tolist() == [7]


def test_valid_padding_is_none():
    x, w = torch.randn(2, 5, 6), torch.randn(3, 2, 2, 3)
    assert torch.equal(F.conv2d(x, w, padding="valid"), F.conv2d(x, w))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, w: F.conv2d(x, w, stride=0),
        lambda x, w: F.conv2d(x, w, padding=-1),
        lambda x, w: F.conv2d(x, w, padding=2**62),
        lambda x, w: F.conv2d(x, w, padding=2**31 - 1),
        lambda x, w: F.conv2d(x, w, dilation=4),
        lambda x, w: F.conv2d(x, w, groups=2),
        lambda x, w: F.conv2d(x, w, groups=0),
        lambda x, w: F.conv2d(x, w, stride=2, padding="same"),
        lambda x, w: F.conv2d(x, w, padding="full"),
        lambda x, w: F.conv2d(x, w, torch.ones(3)),
        lambda x, w: F.conv2d(x, w.double()),
        lambda x, w: F.conv1d(x, w),
        lambda x, w: F.conv_transpose2d(x, w, output_padding=1),
        lambda x, w: F.conv_transpose2d(x, w, padding=3),
        lambda x, w: F.max_pool2d(x, 5),
        lambda x, w: F.max_pool2d(x, 2, padding=2),
        lambda x, w: F.max_pool2d(x, [2, 2, 2]),
        lambda x, w: F.max_pool2d(x > 0, 2),
    ],
)
def test_refusals(call):
    with pytest.raises(RuntimeError, match="expected"):
        call(torch.ones(1, 2, 4, 4), torch.ones(2, 2, 2, 2))


def test_a_complex_result_may_be_channels_last():
    torch.manual_seed(0)
    images, weight = torch.randn(1, 2, 3, 5, dtype=torch.complex64), torch.randn(2, 2, 1, 3, dtype=torch.complex64)
    for batch in images, images[:, :1]:
        filters = weight[: batch.shape[1]]
        reordered = filters.contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(torch.conv_transpose2d(batch, reordered), torch.conv_transpose2d(batch, filters))
