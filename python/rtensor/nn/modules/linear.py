"""Linear layers."""

from __future__ import annotations

import math

from rtensor import Tensor
from rtensor.nn import functional, init
from rtensor.nn.modules._arguments import Device, DType, OptionalParameter, new_parameter
from rtensor.nn.modules._members import member
from rtensor.nn.modules.lazy import LazyModuleMixin
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter, UninitializedParameter, is_lazy

__all__ = ["Bilinear", "Identity", "LazyLinear", "Linear"]


class Identity(Module):
    """Returns its input. It ignores any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Weighted(Module):
    """A layer with a weight whose first two dimensions are channels, and perhaps a bias."""

    weight: Parameter = member()
    bias: OptionalParameter = member()

    def _make_weights(self, shape: tuple[int, ...], outputs: int, bias: bool, device: Device, dtype: DType) -> None:
        self.weight = new_parameter(shape, device, dtype)
        self.register_parameter("bias", new_parameter((outputs,), device, dtype) if bias else None)

    def _fan_in(self) -> int:
        return math.prod(self.weight.shape[1:])

    def _bound(self) -> float:
        return 1 / math.sqrt(fan_in) if (fan_in := self._fan_in()) else 0.0

    def _reset_weight(self, bound: float) -> None:
        # This slope gives the same bound, by the function that libraries replace in order to skip initialisation.
        init.kaiming_uniform_(self.weight, a=math.sqrt(5))

    def reset_parameters(self) -> None:
        """Draw the weight and then the bias uniformly from within `1 / sqrt(fan_in)` of zero."""
        bound = self._bound()
        self._reset_weight(bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)


class Linear(Weighted):
    """Computes `input @ weight.T + bias`, with `weight` of shape `(out_features, in_features)`."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__()
        self._make_weights((out_features, in_features), out_features, bias, device, dtype)
        self.in_features, self.out_features = in_features, out_features
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class NonDynamicallyQuantizableLinear(Linear):
    """A `Linear` whose owner reads its weight and never calls it, so tools that replace layers should leave it."""


class LazyWeighted(LazyModuleMixin, Weighted):
    """A `Weighted` that is first made with no inputs and no outputs."""

    def _defer(self, bias: bool, device: Device, dtype: DType) -> None:
        self.weight = UninitializedParameter(device=device, dtype=dtype)
        self.bias = UninitializedParameter(device=device, dtype=dtype) if bias else None

    def _materialize(self, shape: tuple[int, ...], outputs: int) -> None:
        """Whatever a state dict has filled already keeps its values."""
        if is_lazy(weight := self.weight):
            weight.materialize(shape)
            self._reset_weight(self._bound())
        elif weight.shape != shape:
            raise RuntimeError(
                f"{type(self).__name__}: expected an input that fits the loaded weight of shape {list(weight.shape)}, "
                f"got one that needs {list(shape)}"
            )
        if is_lazy(bias := self.bias):
            bias.materialize((outputs,))
            init.uniform_(bias, -self._bound(), self._bound())

    def reset_parameters(self) -> None:
        """Draw the weight and the bias, if they have their shapes."""
        if not self.has_uninitialized_params():
            super().reset_parameters()


class LazyLinear(LazyWeighted, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    cls_to_become = Linear

    def __init__(self, out_features: int, bias: bool = True, device: Device = None, dtype: DType = None) -> None:
        super().__init__(0, 0, False)
        self.out_features = out_features
        self._defer(bias, device, dtype)

    def initialize_parameters(self, input: Tensor) -> None:
        """Give the parameters their shapes and first values."""
        self._materialize((self.out_features, input.size(-1)), self.out_features)
        self.in_features = input.size(-1)


class Bilinear(Weighted):
    """Computes `input1 @ weight[k] @ input2 + bias[k]` for each output feature `k`."""

    _repr_format = "in1_features={in1_features}, in2_features={in2_features}, out_features={out_features}"

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self._make_weights((out_features, in1_features, in2_features), out_features, bias, device, dtype)
        self.in1_features, self.in2_features, self.out_features = in1_features, in2_features, out_features
        self.reset_parameters()

    def _fan_in(self) -> int:
        return self.in1_features

    def _reset_weight(self, bound: float) -> None:
        init.uniform_(self.weight, -bound, bound)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return functional.bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"
