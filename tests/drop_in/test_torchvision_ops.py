"""`torchvision.ops` on the operators that the drop-in supplies, against plain loops."""

import math

import numpy as np
import pytest
import torch
from torchvision import ops

import region_references as reference

IMAGES = np.random.default_rng(0).normal(size=(2, 12, 9, 11))
BOXES = np.array([[0, 1, 1, 8.2, 6], [1, -3, 2.5, 5, 14], [1, 4, 4, 4, 4], [0, 20, 20, 25, 25], [1, 0, 0, 21, 17]])


def test_only_torchvisions_libraries_are_supplied(tmp_path):
    with pytest.raises(OSError, match="libtorch"):
        torch.ops.load_library(tmp_path / "torchaudio" / "_C.so")


def test_nms_within_each_class():
    rng = np.random.default_rng(1)
    corners, scores, classes = rng.uniform(0, 20, (60, 2)), rng.random(60), rng.integers(0, 3, 60)
    boxes = np.column_stack([corners, corners + 10])
    assert ops.nms(torch.tensor(boxes), torch.tensor(scores), 0.3).tolist() == list(reference.nms(boxes, scores, 0.3))
    kept = ops.batched_nms(torch.tensor(boxes), torch.tensor(scores), torch.tensor(classes), 0.3)
    assert kept.tolist() == list(reference.nms(boxes + 100 * classes[:, None], scores, 0.3))


@pytest.mark.parametrize(("samples", "aligned"), [(-1, False), (2, True)])
def test_roi_align_and_its_gradient(samples, aligned):
    images, options = torch.tensor(IMAGES, requires_grad=True), ((2, 3), 0.5, samples, aligned)
    pooled = ops.roi_align(images, torch.tensor(BOXES), *options)
    wanted = reference.roi_align(IMAGES, BOXES, *options)
    pooled.backward(torch.tensor(wanted))
    np.testing.assert_allclose(pooled.detach(), wanted, atol=1e-12)
    np.testing.assert_allclose(
        images.grad, reference.roi_align_backward(wanted, BOXES, IMAGES.shape, *options), atol=1e-12
    )


def test_roi_align_under_autocast_on_meta_and_quantized():
    images, boxes = torch.tensor(IMAGES[:1]).float(), torch.tensor([[0.0, 1, 1, 8, 6]])
    wanted = ops.roi_align(images, boxes, 2)
    with torch.autocast("cpu"):
        torch.testing.assert_close(ops.roi_align(images.bfloat16(), boxes, 2), wanted.bfloat16(), atol=0.02, rtol=0)
        assert torch.is_autocast_enabled("cpu")
    assert ops.roi_align(images.to("meta"), boxes.to("meta"), 2).shape == wanted.shape
    quantized = (torch.quantize_per_tensor(x, unit, 99, torch.quint8) for x, unit in [(images, 0.05), (boxes, 0.5)])
    torch.testing.assert_close(ops.roi_align(*quantized, 2).dequantize(), wanted, atol=0.05, rtol=0)


def whole_pixels(ends, at, count, limit, extra):
    start, end = (int(x / 2 + math.copysign(0.5, x)) for x in ends)
    step = max(end - start + extra, 1) / count
    return slice(*np.clip([start + math.floor(at * step), start + math.ceil((at + 1) * step)], 0, limit))


def test_the_other_poolings():
    maxima, means, aligned = np.zeros((5, 12, 2, 3)), np.zeros((5, 2, 2, 3)), np.zeros((5, 2, 2, 3))
    for k, i, j in np.ndindex(5, 2, 3):
        image, ys, xs = IMAGES[int(BOXES[k, 0])], BOXES[k, 2::2], BOXES[k, 1::2]
        if (window := image[:, whole_pixels(ys, i, 2, 9, 1), whole_pixels(xs, j, 3, 11, 1)]).size:
            maxima[k, :, i, j] = window.max((1, 2))
        if (window := image[3 * i + j :: 6, whole_pixels(ys, i, 2, 8, 0), whole_pixels(xs, j, 3, 10, 0)]).size:
            means[k, :, i, j] = window.mean((1, 2))
        aligned[k, :, i, j] = reference.roi_align(IMAGES, BOXES, (2, 3), 0.5, 2, True)[k, 3 * i + j :: 6, i, j]
    images, boxes = torch.tensor(IMAGES, requires_grad=True), torch.tensor(BOXES)
    layers = ops.RoIPool((2, 3), 0.5), ops.PSRoIPool((2, 3), 0.5), ops.PSRoIAlign((2, 3), 0.5, 2)
    for layer, wanted in zip(layers, (maxima, means, aligned), strict=True):
        np.testing.assert_allclose(layer(images, boxes).detach(), wanted, atol=1e-12)
        assert torch.autograd.gradcheck(layer, (images, boxes), fast_mode=True)
        assert layer(images, boxes[:0]).shape == (0, *wanted.shape[1:])
        with pytest.raises(IndexError, match="one of 1 images"):
            layer(images[:1], boxes)


def test_deformable_convolution():
    rng = np.random.default_rng(2)
    shapes = (2, 3 * 6 * 2, 4, 12), (4, 6, 3, 2), (4,), (2, 3 * 6, 4, 12)
    offset, weight, bias, mask = (rng.normal(size=shape) for shape in shapes)
    wanted = np.zeros((2, 4, 4, 12)) + bias[:, None, None]
    for n, c, row, column, i, j in np.ndindex(2, 12, 4, 12, 3, 2):
        tap, filters = c // 4 * 6 + i * 2 + j, slice(c // 6 * 2, c // 6 * 2 + 2)
        y, x = np.add((row * 2 - 1 + i * 2, column - 1 + j), offset[n, 2 * tap : 2 * tap + 2, row, column])
        value = (1 - abs(y - np.arange(9))).clip(0) @ IMAGES[n, c] @ (1 - abs(x - np.arange(11))).clip(0)
        wanted[n, filters, row, column] += weight[filters, c % 6, i, j] * value * mask[n, tap, row, column]

    def convolve(images, offset, weight, bias, mask):
        return ops.deform_conv2d(images, offset, weight, bias, (2, 1), 1, (2, 1), mask)

    tensors = [torch.tensor(x, requires_grad=True) for x in (IMAGES, offset, weight, bias, mask)]
    np.testing.assert_allclose(convolve(*tensors).detach(), wanted, atol=1e-12)
    assert torch.autograd.gradcheck(convolve, tensors, fast_mode=True)
    with pytest.raises(RuntimeError, match="a mask of shape"):
        convolve(*tensors[:4], tensors[1])


def test_rotated_overlap_is_the_share_of_points_in_both():
    boxes = np.array([[0, 0, 6, 2, 30], [1, -1, 5, 3, -70], [0, 0, 2, 6, 120], [1, 1, 1, 1, 45], [4, 4, 1, 2, 0.0]])
    x, y = (axis[..., None] - boxes[:, at] for at, axis in enumerate(np.mgrid[-6:6:400j, -6:6:400j]))
    cos, sin = np.cos(np.radians(boxes[:, 4])), np.sin(np.radians(boxes[:, 4]))
    inside = (abs(x * cos - y * sin) < boxes[:, 2] / 2) & (abs(x * sin + y * cos) < boxes[:, 3] / 2)
    a, b = inside[..., None], inside[..., None, :]
    overlaps = ops.box_iou(torch.tensor(boxes), torch.tensor(boxes), "cxcywhr")
    np.testing.assert_allclose(overlaps, (a & b).sum((0, 1)) / (a | b).sum((0, 1)), atol=5e-3)
