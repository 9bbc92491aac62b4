"""Differentiation, in reverse and in forward mode."""

from importlib import import_module
from typing import TYPE_CHECKING

from rtensor import _absent, _public
from rtensor._C import _has_torch_function as has_torch_function
from rtensor._C import _profiler_enabled as _profiler_enabled
from rtensor._C import _stop_profiler as _disable_profiler  # noqa: F401
from rtensor.autograd import forward_ad, function, functional, graph
from rtensor.autograd._passes import backward, grad
from rtensor.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from rtensor.autograd.function import Function, FunctionCtx
from rtensor.autograd.grad_mode import (
    enable_grad,
    enforce_grad_layout_policy,
    inference_mode,
    is_multithreading_enabled,
    is_view_replay_enabled,
    no_grad,
    set_grad_enabled,
    set_multithreading_enabled,
)
from rtensor.autograd.gradcheck import GradcheckError, gradcheck, gradgradcheck
from rtensor.autograd.variable import Variable

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "enforce_grad_layout_policy",
    "forward_ad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "has_torch_function",
    "inference_mode",
    "is_multithreading_enabled",
    "is_view_replay_enabled",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
    "set_multithreading_enabled",
]

if TYPE_CHECKING:
    from rtensor.autograd import profiler as profiler
    from rtensor.autograd import profiler_util as profiler_util
else:

    def __getattr__(name: str) -> object:
        if name in ("profiler", "profiler_util"):
            return import_module(f"{__name__}.{name}")
        raise _absent.no_attribute(__name__, name)


_public.publish(__name__)
