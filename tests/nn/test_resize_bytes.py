"""Resizing `uint8` images, in fixed point, and Lanczos' filter."""

import numpy as np
import pytest

import rtensor as torch
import rtensor.nn.functional as F


def kernel(mode, x, antialias):
    x, a = abs(x), -0.5 if antialias else -0.75
    if mode == "bicubic":
        return np.select([x < 1, x < 2], [((a + 2) * x - a - 3) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)])
    return np.maximum(1 - x, 0) if mode == "bilinear" else np.sinc(x) * np.sinc(x / 3) * (x < 3)


def matrix(old, new, mode, antialias):
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    if antialias:
        weights = kernel(mode, (np.arange(old) - centres) / max(old / new, 1), True)
        return weights / weights.sum(1, keepdims=True)
    places = np.arange(-2, old + 2)
    return kernel(mode, places - centres, False) @ np.eye(old)[places.clip(0, old - 1)]


def in_fixed_point(weights, pixels):
    bits = next((bits for bits in range(22) if int(weights.max() * 2 ** (bits + 1) + 0.5) >= 2**15), 22)
    whole = np.trunc(weights * 2**bits + np.sign(weights) / 2).astype(np.int64)
    return ((pixels @ whole.T + 2 ** (bits - 1)) >> bits).clip(0, 255)


@pytest.mark.parametrize("size", [(9, 7), (50, 71), (3, 40), (23, 2)])
@pytest.mark.parametrize(
    ("mode", "antialias"),
    [("bilinear", False), ("bilinear", True), ("bicubic", False), ("bicubic", True), ("lanczos", True)],
)
def test_bytes_are_rounded_after_each_dimension(mode, antialias, size):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 23, 31), np.uint8)
    down, across = (matrix(old, new, mode, antialias) for old, new in zip(pixels.shape[2:], size, strict=True))
    resized = F.interpolate(torch.tensor(pixels), size, mode=mode, antialias=antialias)
    assert resized.dtype == torch.uint8
    assert resized.is_contiguous()
    np.testing.assert_array_equal(resized, in_fixed_point(down, in_fixed_point(across, pixels).mT).mT)
    exact = F.interpolate(torch.tensor(pixels).double(), size, mode=mode, antialias=antialias)
    np.testing.assert_allclose(exact, down @ pixels @ across.T, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"antialias": True, "align_corners": True}])
def test_lanczos_needs_antialias_and_no_aligned_corners(options):
    with pytest.raises(ValueError, match="lanczos"):
        F.interpolate(torch.zeros(1, 1, 4, 4), 3, mode="lanczos", **options)
