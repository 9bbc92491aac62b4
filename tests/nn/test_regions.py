"""`nms` and `roi_align` on what their samples do not draw."""

import math

import numpy as np
import pytest

import region_references as reference
import rtensor as torch
import rtensor.nn.functional as F


def scattered(rng, count, span, size):
    corners = rng.uniform(0, span, (count, 2))
    return np.column_stack([corners, corners + rng.uniform(0, size, (count, 2))])


@pytest.mark.parametrize("threshold", [-0.1, 0, 0.5, 1])
def test_nms_with_ties_and_values_that_are_not_finite(threshold):
    rng = np.random.default_rng(0)
    boxes, scores = scattered(rng, 150, 6, 4).round(), rng.integers(0, 5, 150).astype(float)
    boxes[::13, 1], boxes[::17, 2], scores[::7] = math.nan, math.inf, math.nan
    kept = F.nms(torch.tensor(boxes), torch.tensor(scores), threshold)
    with np.errstate(invalid="ignore"):
        assert kept.tolist() == reference.nms(boxes, scores, threshold).tolist()


def test_nms_in_half_precision_does_not_overflow_areas():
    boxes = torch.tensor([[0, 0, 900, 900], [0, 0, 900, 800], [950, 950, 999, 999]], dtype=torch.float16)
    assert F.nms(boxes, torch.tensor([1.0, 3, 2]), 0.5).tolist() == [1, 2]


@pytest.mark.parametrize("is_channels_last", [False, True])
@pytest.mark.parametrize(("count", "size"), [(2, 4), (400, 60)], ids=["few pixels", "several runs of boxes"])
def test_roi_align_and_its_gradient(count, size, is_channels_last):
    rng = np.random.default_rng(1)
    images, grad = rng.normal(size=(3, 2, 50, 60)), rng.normal(size=(count, 2, 5, 7))
    boxes = np.column_stack([2 - np.arange(count) % 3, scattered(rng, count, 30, size) - 3])
    x = torch.tensor(images).to(memory_format=torch.channels_last if is_channels_last else torch.contiguous_format)
    pooled = F.roi_align(x.requires_grad_(), torch.tensor(boxes), (5, 7), aligned=True)
    pooled.backward(torch.tensor(grad))
    assert pooled.is_contiguous()
    np.testing.assert_allclose(pooled.detach(), reference.roi_align(images, boxes, (5, 7), aligned=True), atol=1e-12)
    wanted = reference.roi_align_backward(grad, boxes, images.shape, (5, 7), aligned=True)
    np.testing.assert_allclose(x.grad, wanted, atol=1e-12)


@pytest.mark.parametrize("samples", [-1, 3])
@pytest.mark.parametrize("box", [[-900, -700, 800, 950], [20, 20, 30, 30], [4, 3, 1, 0.5], [2, 2, 2, 2]])
def test_roi_align_of_huge_outlying_reversed_and_empty_boxes(box, samples):
    images, boxes = np.random.default_rng(2).normal(size=(1, 2, 5, 6)), np.array([[0.0, *box]])
    pooled = F.roi_align(torch.tensor(images), torch.tensor(boxes), (2, 3), 1, samples, True)
    np.testing.assert_allclose(pooled, reference.roi_align(images, boxes, (2, 3), 1, samples, True), atol=1e-14)


def test_roi_align_keeps_a_bad_box_or_pixel_to_itself():
    images = torch.ones(1, 1, 8, 8)
    images[..., 7, 7] = math.nan
    ends = [3, math.nan, math.inf, 1e30, 8]
    pooled = F.roi_align(images, torch.tensor([[0, 0, 0, end, end] for end in ends]), 1).flatten()
    assert pooled[0].item() == pytest.approx(1)
    assert pooled[[1, 2, 4]].isnan().all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: F.roi_align(x, torch.tensor([[1.0, 0, 0, 1, 1]]), 2), IndexError, "one of 1 images"),
        (lambda x: F.roi_align(x, torch.tensor([[math.nan, 0, 0, 1, 1]]), 2), IndexError, "image NaN"),
        (lambda x: F.roi_align(x, torch.zeros(1, 4), 2), RuntimeError, r"\[K, 5\]"),
        (lambda x: F.roi_align(x[0], torch.zeros(1, 5), 2), RuntimeError, "batch of 2-D images"),
        (lambda x: F.roi_align(x, torch.zeros(1, 5), 2, 1, 2**40), RuntimeError, "sampling_ratio"),
        (lambda x: F.nms(x[0, 0], torch.zeros(3), 0.5), RuntimeError, r"\[N, 4\]"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.zeros(1, 1, 4, 4))
