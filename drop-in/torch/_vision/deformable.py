"""Deformable convolution: each tap of a filter is moved by an offset of its own, and read bilinearly."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import rtensor
from rtensor import Tensor


def _neighbours(places: Tensor, size: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    """The pixel on either side of each place: its index, its weight, and whether it is in the image."""
    low = places.detach().floor()
    sides = (low, 1 - (places - low)), (low + 1, places - low)
    return [(at.long().clamp(0, size - 1), weight, ~((at < 0) | (at >= size))) for at, weight in sides]


def deform_conv2d(
    images: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    bias: Tensor,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    offset_groups: int,
) -> Tensor:
    """`offset` has a pair of channels `(y, x)` for each tap of each of its groups, and `mask` has one."""
    if images.ndim != 4 or weight.ndim != 4 or min(*stride, *dilation, groups, offset_groups) < 1 or min(padding) < 0:
        raise RuntimeError(
            "deform_conv2d: expected 4-D images and weights, positive strides, dilations and groups, and no negative "
            f"padding, got {list(images.shape)}, {list(weight.shape)}, {stride}, {dilation}, {groups} and {padding}"
        )
    (batch, channels, height, width), (filters, depth, *kernel) = images.shape, weight.shape
    if channels != depth * groups or filters % groups or channels % offset_groups or bias.shape != (filters,):
        raise RuntimeError(
            f"deform_conv2d: expected channels that fit {groups} groups and {offset_groups} offset groups, got images "
            f"{list(images.shape)}, weights {list(weight.shape)} and a bias {list(bias.shape)}"
        )
    axes = zip((height, width), kernel, stride, padding, dilation, strict=True)
    rows, columns = ((size + 2 * pad - gap * (taps - 1) - 1) // step + 1 for size, taps, step, pad, gap in axes)
    taps = kernel[0] * kernel[1]
    for name, tensor, count in ("an offset", offset, 2), ("a mask", mask, 1):
        if tensor is not None and list(tensor.shape) != (
            wanted := [batch, offset_groups * taps * count, rows, columns]
        ):
            raise RuntimeError(f"deform_conv2d: expected {name} of shape {wanted}, got {list(tensor.shape)}")
    if weight.dtype != images.dtype or not images.is_floating_point():
        raise RuntimeError(f"deform_conv2d: expected one floating-point dtype, got {images.dtype} and {weight.dtype}")

    wide, device = rtensor.promote_types(images.dtype, rtensor.float32), images.device
    # Channels go last, so that reading a pixel copies a whole row of this table.
    table = images.to(wide).unflatten(1, (offset_groups, channels // offset_groups)).movedim(2, -1).flatten(0, 3)
    planes = rtensor.arange(batch * offset_groups, device=device).view(batch, 1, 1, offset_groups)
    shifts = offset.to(wide).unflatten(1, (offset_groups, taps, 2)).permute(2, 3, 0, 4, 5, 1)
    ys = (rtensor.arange(rows, device=device) * stride[0] - padding[0]).view(rows, 1, 1)
    xs = (rtensor.arange(columns, device=device) * stride[1] - padding[1]).view(columns, 1)
    matrices = weight.to(wide).flatten(2).unflatten(0, (groups, filters // groups))
    result = bias.to(wide).view(groups, filters // groups, 1)
    with rtensor.autocast(device.type, enabled=False):
        for tap, (i, j) in enumerate(itertools.product(*map(range, kernel))):
            down = _neighbours(ys + i * dilation[0] + shifts[tap, 0], height)
            across = _neighbours(xs + j * dilation[1] + shifts[tap, 1], width)
            gain = 1 if mask is None else mask[:, tap::taps].movedim(1, -1)
            values = table.new_zeros(())
            for (y, y_weight, has_y), (x, x_weight, has_x) in itertools.product(down, across):
                pixels = table[(planes * height + y) * width + x].where((has_y & has_x)[..., None], 0)
                values = values.addcmul(pixels, (y_weight * x_weight * gain)[..., None])
            by_group = values.reshape(batch * rows * columns, groups, depth).permute(1, 2, 0)
            result = result.baddbmm(matrices[..., tap], by_group)
    return result.reshape(filters, batch, rows, columns).transpose(0, 1).to(images.dtype).contiguous()
