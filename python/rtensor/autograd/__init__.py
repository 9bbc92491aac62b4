"""Reverse-mode differentiation."""

from typing import TYPE_CHECKING

from rtensor import _absent, _public
from rtensor.autograd import function, functional, graph
from rtensor.autograd._passes import backward, grad
from rtensor.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from rtensor.autograd.function import Function, FunctionCtx
from rtensor.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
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
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _absent.no_attribute(__name__, name)


_public.publish(__name__)
