"""Where PyTorch keeps the switches for recording. They are defined outside `autograd`, which start-up skips."""

from rtensor._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]
