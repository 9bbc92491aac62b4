"""Where PyTorch keeps `Function` and its helpers."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import rtensor
from rtensor.autograd._function import Function, FunctionCtx

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class _Undifferentiable(Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Any], *sources: Any) -> Any:
        return compute()

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError(
            "backward: expected a function that can be differentiated twice, got a once_differentiable one"
        )


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that is not recorded, so that differentiating its result raises."""

    @wraps(fn)
    def backward(ctx: Any, *grads: Any) -> Any:
        sources = (*grads, *ctx.saved_tensors) if rtensor.is_grad_enabled() else ()
        return _Undifferentiable.apply(lambda: fn(ctx, *grads), *sources)

    return backward
