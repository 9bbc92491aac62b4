"""Reverse-mode differentiation."""

from rtensor._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from rtensor.autograd._function import Function, FunctionCtx
from rtensor.autograd._gradcheck import GradcheckError, gradcheck, gradgradcheck
from rtensor.autograd._passes import backward, detect_anomaly, grad, set_detect_anomaly

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckError",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]
