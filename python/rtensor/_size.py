"""Shapes."""

from __future__ import annotations

import math
import operator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, SupportsIndex, overload

__all__ = ["Size", "broadcast_shapes"]


class Size(tuple[int, ...]):
    """The size of each dimension of a tensor."""

    __slots__ = ()
    __module__ = "rtensor"

    def __new__(cls, sizes: Iterable[SupportsIndex] = (), /) -> Size:
        try:
            return super().__new__(cls, map(operator.index, sizes))
        except TypeError:
            raise TypeError(f"Size: expected an iterable of ints, got {sizes!r}") from None

    def numel(self) -> int:
        """How many elements a tensor of this shape has."""
        return math.prod(self)

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, key: SupportsIndex) -> int: ...
        @overload
        def __getitem__(self, key: slice) -> Size: ...
        def __getitem__(self, key: Any) -> Any: ...
    else:

        def __getitem__(self, key):
            item = tuple.__getitem__(self, key)
            return tuple.__new__(Size, item) if type(key) is slice else item

    def __add__(self, other: tuple[int, ...]) -> Size:  # type: ignore[override]
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: SupportsIndex) -> Size:
        return Size(tuple.__mul__(self, count))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"{Size.__module__}.Size({list(self)})"


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    result: list[int] = []
    for given in shapes:
        shape = Size([given] if isinstance(given, int) else given)
        result[:0] = [1] * (len(shape) - len(result))
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if size < 0 or (size != 1 and result[dim] not in (1, size)):
                raise RuntimeError(f"broadcast_shapes: expected shapes that broadcast together, got {shapes}")
            if size != 1:
                result[dim] = size
    return Size(result)
