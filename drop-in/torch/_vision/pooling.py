"""The relatives of `roi_align`. Each takes boxes `(image, x1, y1, x2, y2)`, and divides them into bins."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rtensor
import rtensor.nn.functional as F
from rtensor import Tensor


def _check(name: str, images: Tensor, boxes: Tensor, rows: int, columns: int, is_position_sensitive: bool) -> None:
    if images.ndim != 4 or boxes.shape[1:] != (5,) or min(rows, columns, *images.shape[2:]) < 1:
        raise RuntimeError(
            f"{name}: expected a batch of images, boxes of shape [K, 5] and a positive output size, got "
            f"{list(images.shape)}, {list(boxes.shape)} and {[rows, columns]}"
        )
    if not (images.is_floating_point() and boxes.is_floating_point()):
        raise RuntimeError(f"{name}: expected floating-point images and boxes, got {images.dtype} and {boxes.dtype}")
    if is_position_sensitive and images.shape[1] % (rows * columns):
        raise RuntimeError(f"{name}: expected a multiple of {rows} * {columns} channels, got {images.shape[1]}")
    if not (boxes.isfinite().all() and boxes[:, 0].ge(0).all() and boxes[:, 0].lt(len(images)).all()):
        raise IndexError(f"{name}: expected finite boxes, each in one of {len(images)} images, got others")


def _bins(ends: Tensor, scale: float, count: int, limit: int, is_inclusive: bool) -> tuple[Tensor, Tensor]:
    """Along one axis, the first pixel of each bin of each box, and the number of its pixels."""
    ends = ends.to(rtensor.promote_types(ends.dtype, rtensor.float32)) * scale
    start, end = (ends + ends.sign() / 2).trunc().split(1, 1)
    size = (end - start + int(is_inclusive)).clamp(min=1)
    edges = rtensor.arange(count + 1, device=ends.device) * (size / rtensor.full_like(size, count))
    first, stop = ((each + start).clamp(0, limit).long() for each in (edges[:, :-1].floor(), edges[:, 1:].ceil()))
    return first, stop - first


def roi_pool(images: Tensor, boxes: Tensor, scale: float, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """The maximum of each bin, ignoring NaN, and its place in its plane. An empty bin gives 0 and -1."""
    _check("roi_pool", images, boxes, rows, columns, False)
    _, channels, height, width = images.shape
    tops, heights = _bins(boxes[:, 2::2], scale, rows, height, True)
    lefts, widths = _bins(boxes[:, 1::2], scale, columns, width, True)
    pooled = images.new_zeros(len(boxes), channels, rows, columns)
    places = rtensor.full_like(pooled, -1, dtype=rtensor.int32)
    planes, least = images.flatten(2), rtensor.finfo(images.dtype).min

    def pixels(firsts: Tensor, counts: Tensor, limit: int) -> Tensor:
        """A short bin repeats its last pixel."""
        steps = rtensor.arange(max(int(counts.max()), 1), device=counts.device)
        return (firsts[:, None] + steps.minimum(counts[:, None] - 1)).clamp(0, limit - 1)

    for at, image in enumerate(boxes[:, 0].long().tolist()):
        ys, xs = pixels(tops[at], heights[at], height), pixels(lefts[at], widths[at], width)
        windows = (ys[:, None, :, None] * width + xs[:, None, :]).flatten(2)
        best, which = planes[image][:, windows].nan_to_num(least, math.inf, least).max(-1, keepdim=True)
        pooled[at] = best[..., 0]
        places[at] = windows.expand(channels, -1, -1, -1).gather(-1, which).where(best > least, -1)[..., 0]
    is_empty = (heights[:, None, :, None] * widths[:, None, None, :]) == 0
    return pooled.masked_fill_(is_empty, 0), places.masked_fill_(is_empty, -1)


def roi_pool_backward(grad: Tensor, boxes: Tensor, places: Tensor, shape: Sequence[int]) -> Tensor:
    """Sends each bin's gradient to the place of its maximum."""
    _, channels, height, width = shape
    planes = boxes[:, :1].long() * channels + rtensor.arange(channels, device=grad.device)
    targets = planes[..., None, None] * (height * width) + places.long().clamp(min=0)
    return grad.new_zeros(shape).put_(targets, grad.where(places >= 0, 0), accumulate=True)


def ps_roi_align(images: Tensor, boxes: Tensor, scale: float, rows: int, columns: int, samples: int) -> Tensor:
    """`roi_align`, in which each bin reads channels of its own."""
    _check("ps_roi_align", images, boxes, rows, columns, True)
    # Every bin of every channel is pooled, so a few boxes go at a time.
    parts = [
        F.roi_align(images, some, (rows, columns), scale, samples, True)
        .flatten(2)
        .unflatten(1, (images.shape[1] // (rows * columns), rows * columns))
        .diagonal(0, 2, 3)
        .contiguous()
        for some in boxes.split(max(math.prod(images.shape[2:]) // (rows * columns), 64))
    ]
    return rtensor.cat(parts).unflatten(2, (rows, columns))


def ps_roi_pool(images: Tensor, boxes: Tensor, scale: float, rows: int, columns: int) -> Tensor:
    """The mean of each bin, which reads channels of its own. As in torchvision, none has the last row or column."""
    _check("ps_roi_pool", images, boxes, rows, columns, True)
    _, channels, height, width = images.shape
    tops, heights = (x[:, None, :, None] for x in _bins(boxes[:, 2::2], scale, rows, height - 1, False))
    lefts, widths = (x[:, None, None, :] for x in _bins(boxes[:, 1::2], scale, columns, width - 1, False))
    planes = boxes[:, :1].long() * channels + rtensor.arange(channels, device=images.device)
    corners = (planes.unflatten(1, (channels // (rows * columns), rows, columns)) * height + tops) * width + lefts
    wide = images.to(rtensor.promote_types(images.dtype, rtensor.float32)).flatten()
    tallest, widest = (max(int(counts.max()), 1) if len(boxes) else 1 for counts in (heights, widths))
    xs, sums = rtensor.arange(widest, device=images.device), wide.new_zeros(())
    for y in range(tallest):
        is_inside = (y < heights[..., None]) & (xs < widths[..., None])
        sums = sums + wide[(corners[..., None] + (y * width + xs)) * is_inside].where(is_inside, 0).sum(-1)
    return (sums / (heights * widths).clamp(min=1)).to(images.dtype)
