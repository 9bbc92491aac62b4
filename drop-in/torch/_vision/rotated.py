"""The overlap of rotated boxes `(x, y, width, height, degrees anticlockwise)`, where y runs downwards."""

from __future__ import annotations

import rtensor
from rtensor import Tensor

_PAIRS = 1 << 14  # that are worked on at a time
_LEAST_AREA = 1e-14


def _turned(points: Tensor, degrees: Tensor) -> Tensor:
    (x, y), angle = points.unbind(-1), degrees.deg2rad()
    return rtensor.stack([x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()], -1)


def _shared_areas(first: Tensor, second: Tensor) -> Tensor:
    """In the frame of the second box, the first one's outline is clamped to it, and then encloses the intersection."""
    first, second = first[:, None, None], second[:, None]
    corners = first.new_tensor([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]) * first[..., 2:4]
    starts = _turned(_turned(corners, first[..., 4]) + (first[..., :2] - second[..., :2]), -second[..., 4])
    edges, half = starts.roll(-1, -2) - starts, second[..., 2:4].abs() / 2
    # A clamped edge bends only where it crosses the line of a side.
    bends = rtensor.cat([(half - starts) / edges, (-half - starts) / edges, rtensor.zeros_like(edges[..., :1])], -1)
    bends = bends.nan_to_num(0).clamp(0, 1).sort(-1).values
    x, y = (starts[..., None, :] + bends[..., None] * edges[..., None, :]).flatten(2, 3).clamp(-half, half).unbind(-1)
    return (x * (y.roll(-1, -1) - y.roll(1, -1))).sum(-1).abs() / 2


def box_iou_rotated(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """The intersection over union of each pair, in `float32`."""
    if boxes1.shape[1:] != (5,) or boxes2.shape[1:] != (5,):
        raise RuntimeError(
            f"box_iou_rotated: expected boxes of shape [N, 5], got {list(boxes1.shape)} and {list(boxes2.shape)}"
        )
    first, second = boxes1.detach().double(), boxes2.detach().double()
    shared = rtensor.cat([_shared_areas(some, second) for some in first.split(_PAIRS // (len(second) + 1) + 1)])
    own, others = first[:, 2:3] * first[:, 3:4], second[:, 2] * second[:, 3]
    return (shared / (own + others - shared)).masked_fill((own < _LEAST_AREA) | (others < _LEAST_AREA), 0).float()
