"""The `_foreach_` functions, which apply one operator to each tensor of a list."""

from collections.abc import Callable, Sequence
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor._dispatch import overridable

_WITH_IN_PLACE_FORMS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor frac lerp
    lgamma log log10 log1p log2 mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc
"""


def each(function: Callable[..., Any], tensors: Sequence[Any], *others: Sequence[Any]) -> list[Any]:
    """`map` as a list. On a GPU the calls are queued, so that those of many tensors share their launches."""

    def run() -> list[Any]:
        return list(map(function, tensors, *others))

    is_on_gpu = len(tensors) > 1 and isinstance(tensors[0], Tensor) and tensors[0].is_cuda
    return rtensor._C._call_queued(True, run, (), {}) if is_on_gpu else run()


def _norm(tensor: Tensor, ord: float = 2, dtype: rtensor.dtype | None = None) -> Tensor:
    return rtensor.linalg.vector_norm(tensor, ord, dtype=dtype)


def _powsum(tensor: Tensor, ord: float = 2, dtype: rtensor.dtype | None = None) -> Tensor:
    return tensor.to(dtype or tensor.dtype).abs().pow(ord).sum()


def _scaled(name: str) -> Callable[..., Tensor]:
    def operator(tensor: Tensor, tensor1: Tensor, tensor2: Tensor, value: Any = 1, scalars: Any = None) -> Any:
        return getattr(tensor, name)(tensor1, tensor2, value=value if scalars is None else scalars)

    return operator


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(rtensor, name) for name in [*_WITH_IN_PLACE_FORMS.split(), "clone", "max", "mm"]},
    **{f"{name}_": getattr(Tensor, f"{name}_") for name in [*_WITH_IN_PLACE_FORMS.split(), "copy", "zero"]},
    **{name: _scaled(name) for name in ("addcdiv", "addcdiv_", "addcmul", "addcmul_")},
    "maximum": rtensor.clamp_min,
    "maximum_": Tensor.clamp_min_,
    "minimum": rtensor.clamp_max,
    "minimum_": Tensor.clamp_max_,
    "norm": _norm,
    "powsum": _powsum,
}


def _over_lists(name: str, operator: Callable[..., Any]) -> Callable[..., Any]:
    def item(value: Any, position: int) -> Any:
        # The factors of `addcmul` and `addcdiv` may come as a vector.
        is_list = isinstance(value, list | tuple) or ("addc" in name and isinstance(value, Tensor) and value.dim())
        return value[position] if is_list else value

    def function(*args: Any, **kwargs: Any) -> Sequence[Tensor]:
        lists = [value for value in (*args, *kwargs.values()) if isinstance(value, list | tuple)]
        lengths = list(map(len, lists))
        if len(set(lengths)) != 1 or not lengths[0]:
            raise RuntimeError(f"{name}: expected lists of one length, which is not 0, got lengths {lengths}")

        def call(_: Any, i: int) -> Any:
            return operator(*(item(value, i) for value in args), **{key: item(own, i) for key, own in kwargs.items()})

        results = tuple(each(call, lists[0], range(lengths[0])))
        return args[0] if name.endswith("_") else results

    function.__name__ = function.__qualname__ = name
    function.__module__ = "rtensor"
    function.__doc__ = f"`{name.removeprefix('_foreach_')}` of each tensor. Any list gives each call one of its items."
    return overridable(function)


FUNCTIONS = {f"_foreach_{name}": _over_lists(f"_foreach_{name}", operator) for name, operator in _OPERATORS.items()}
