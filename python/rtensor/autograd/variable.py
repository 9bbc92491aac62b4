"""The wrapper that tensors needed before PyTorch 0.4, which many programs still use."""

from rtensor._C import Tensor

__all__ = ["Variable"]


class _VariableType(type):
    def __call__(cls, data: Tensor, requires_grad: bool = False) -> Tensor:
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable: expected a Tensor, got {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_VariableType):
    """`Variable(data, requires_grad=False)` is a new leaf tensor on the memory of `data`."""
