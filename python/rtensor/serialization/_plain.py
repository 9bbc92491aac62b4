"""The functions that plain pickles name. Files depend on their names and parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rtensor
from rtensor import Tensor, _layouts, _memory


def rebuild_tensor(
    cls: type[Tensor],
    storage: rtensor.UntypedStorage,
    dtype: rtensor.dtype,
    sizes: Sequence[int],
    strides: Sequence[int],
    requires_grad: bool,
    names: Sequence[str | None] | None = None,
) -> Tensor:
    """What a pickle calls to make a dense tensor."""
    return Tensor._make_subclass(cls, storage._view(dtype, sizes, strides, 0)._with_names(names), requires_grad)


def rebuild_from_parts(cls: type[Tensor], kind: str, parts: Sequence[Any], requires_grad: bool) -> Tensor:
    """What a pickle calls to make a sparse, quantized or mkldnn tensor."""
    make: Callable[..., Tensor] = _layouts.MAKERS[kind]
    return Tensor._make_subclass(cls, make(*parts), requires_grad)


def rebuild_typed_storage(storage: rtensor.UntypedStorage, dtype: rtensor.dtype) -> rtensor.TypedStorage:
    """What a pickle calls to make a `TypedStorage`."""
    return _memory.whole(storage, dtype).storage()
