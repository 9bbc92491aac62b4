"""The wrapper that tensors needed before PyTorch 0.4, which many programs still use."""

from collections.abc import Callable

from rtensor._C import Tensor
from rtensor.autograd import _endings

__all__ = ["Variable"]


class _Engine:
    @staticmethod
    def queue_callback(callback: Callable[[], object]) -> None:
        """Called from a hook, has `callback` called when the backward pass has succeeded."""
        if not (passes := _endings.this_thread.passes):
            raise RuntimeError("queue_callback: expected a call during a backward pass, got one outside it")
        passes[-1][object()] = callback


class _VariableType(type):
    def __call__(cls, data: Tensor, requires_grad: bool = False) -> Tensor:
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable: expected a Tensor, got {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_VariableType):
    """`Variable(data, requires_grad=False)` is a new leaf tensor on the memory of `data`."""

    _execution_engine = _Engine()
