"""Recording an optimiser's step, which is written in place and with plain numbers as its factors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.overrides import TorchFunctionMode


def number(value: Any) -> Any:
    """An option as a float, unless the step is to be differentiated with respect to it."""
    if type(value) is not float and isinstance(value, Tensor) and value.requires_grad and rtensor.is_grad_enabled():
        return value.reshape(())
    return float(value)


class _Recordable(TorchFunctionMode):
    """Rewrites the calls that autograd cannot follow: those with `out`, or with a tensor as a factor."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        for name in "alpha", "value":
            if isinstance(kwargs.get(name), Tensor):
                args = (args[0], args[1] * kwargs.pop(name).reshape(()), *args[2:])
        if func is Tensor.lerp_:
            start, end, weight = args
            return start.add_((end - start) * weight)
        if (out := kwargs.pop("out", None)) is not None:
            return out.copy_(func(*args, **kwargs))
        return func(*args, **kwargs)


@contextmanager
def recording() -> Iterator[None]:
    """The graph keeps copies, so that the writes of this step and of later ones do not disturb it."""
    with rtensor.enable_grad(), rtensor.autograd.graph.saved_tensors_hooks(Tensor.clone, Tensor.detach), _Recordable():
        yield
