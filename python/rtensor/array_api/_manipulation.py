"""Reshaping, joining and picking."""

from collections.abc import Sequence

import rtensor
from rtensor import Tensor
from rtensor.array_api._arguments import Axes, axes_of, listed, positions, sole_axis

__all__ = [
    "broadcast_arrays",
    "broadcast_to",
    "concat",
    "expand_dims",
    "flip",
    "moveaxis",
    "permute_dims",
    "repeat",
    "reshape",
    "roll",
    "squeeze",
    "stack",
    "take",
    "take_along_axis",
    "tile",
    "unstack",
]


def broadcast_arrays(*arrays: Tensor) -> list[Tensor]:
    """Views of the arrays, all of one shape."""
    return list(rtensor.broadcast_tensors(*arrays)) if arrays else []


def broadcast_to(x: Tensor, /, shape: Axes) -> Tensor:
    """A view of `x` that repeats it to fill `shape`."""
    return rtensor.broadcast_to(x, listed(shape))


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    """Joins arrays along an axis, or flattened if that is None."""
    return rtensor.cat([x.flatten() for x in arrays]) if axis is None else rtensor.cat(arrays, axis)


def expand_dims(x: Tensor, /, axis: int = 0) -> Tensor:
    """A view with a new axis of size 1."""
    return rtensor.unsqueeze(x, axis)


def flip(x: Tensor, /, *, axis: Axes | None = None) -> Tensor:
    """Reverses the order along some axes, by default all."""
    return rtensor.flip(x, axes_of(x, axis))


def moveaxis(x: Tensor, source: Axes, destination: Axes, /) -> Tensor:
    """A view with some axes in new places."""
    return rtensor.moveaxis(x, listed(source), listed(destination))


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    """A view with the axes in the given order."""
    return rtensor.permute(x, axes)


def repeat(x: Tensor, repeats: int | Tensor, /, *, axis: int | None = None) -> Tensor:
    """Repeats each element along an axis, or of the flattened array."""
    return x.repeat_interleave(positions("repeat", repeats) if isinstance(repeats, Tensor) else repeats, axis)


def reshape(x: Tensor, /, shape: Axes, *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape, as a view if one exists and `copy` allows."""
    result = rtensor.reshape(x, listed(shape))
    is_view = result.untyped_storage()._cdata == x.untyped_storage()._cdata if copy is not None else None
    if copy is False and not is_view:
        raise ValueError(f"reshape: expected a shape that needs no copy, got {shape} for strides {x.stride()}")
    return result.clone() if copy and is_view else result


def roll(x: Tensor, /, shift: Axes, *, axis: Axes | None = None) -> Tensor:
    """Shifts elements along some axes, wrapping around."""
    if axis is None:
        return rtensor.roll(x, shift)
    axes = listed(axis)
    return rtensor.roll(x, shift if isinstance(shift, Sequence) else [shift] * len(axes), axes) if axes else x.clone()


def squeeze(x: Tensor, /, axis: Axes) -> Tensor:
    """A view without some axes of size 1."""
    if any(x.size(dim) != 1 for dim in listed(axis)):
        raise ValueError(f"squeeze: expected axes of size 1, got {axis} of shape {tuple(x.shape)}")
    return x.squeeze(listed(axis))


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    """Joins arrays along a new axis."""
    return rtensor.stack(arrays, axis)


def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    """The slices at some positions of an axis."""
    axis = sole_axis("take", x, axis)
    x.size(axis)  # which refuses an axis out of range
    return x[(*[slice(None)] * (axis % x.ndim), positions("take", indices))]


def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    """Picks from each lane along `axis` by the matching lane of `indices`."""
    return rtensor.take_along_dim(x, positions("take_along_axis", indices), axis)


def tile(x: Tensor, repetitions: Axes, /) -> Tensor:
    """Repeats the whole array along each axis."""
    return rtensor.tile(x, listed(repetitions))


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Views of the slices along an axis."""
    return rtensor.unbind(x, axis)
