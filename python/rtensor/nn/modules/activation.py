"""Activation functions as modules, and multi-head attention."""

from __future__ import annotations

from collections.abc import Callable

from rtensor import Tensor
from rtensor.nn import functional, init
from rtensor.nn._multi_head import Attention
from rtensor.nn.modules import _hooks
from rtensor.nn.modules._arguments import Device, DType, OptionalParameter, check_rank, in_functional, new_parameter
from rtensor.nn.modules._members import member
from rtensor.nn.modules.linear import Linear, NonDynamicallyQuantizableLinear
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "MultiheadAttention",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softmax2d",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Tanh",
    "Tanhshrink",
    "Threshold",
]


class _Plain(Module):
    _function: Callable[..., Tensor]

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input)


class Tanh(_Plain):
    """Computes the hyperbolic tangent."""

    _function = in_functional("tanh")


class Sigmoid(_Plain):
    """Computes `1 / (1 + exp(-input))`."""

    _function = in_functional("sigmoid")


class LogSigmoid(_Plain):
    """Computes the logarithm of the sigmoid, without overflow."""

    _function = in_functional("logsigmoid")


class Softsign(_Plain):
    """Computes `input / (1 + abs(input))`."""

    _function = in_functional("softsign")


class Tanhshrink(_Plain):
    """Computes `input - tanh(input)`."""

    _function = in_functional("tanhshrink")


class _InPlace(Module):
    """An activation that overwrites its input if `inplace`."""

    _function: Callable[..., Tensor]

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.inplace)

    def extra_repr(self) -> str:
        return ", ".join(filter(None, [super().extra_repr(), "inplace=True" if self.inplace else ""]))


class ReLU(_InPlace):
    """Computes `max(input, 0)`."""

    _function = in_functional("relu")


class SELU(_InPlace):
    """An ELU whose constants keep the mean at 0 and the variance at 1."""

    _function = in_functional("selu")


class SiLU(_InPlace):
    """Computes `input * sigmoid(input)`."""

    _function = in_functional("silu")


class Mish(_InPlace):
    """Computes `input * tanh(softplus(input))`."""

    _function = in_functional("mish")


class Hardsigmoid(_InPlace):
    """Computes `clamp(input / 6 + 1 / 2, 0, 1)`."""

    _function = in_functional("hardsigmoid")
    extra_repr = Module.extra_repr


class Hardswish(_InPlace):
    """Computes `input * hardsigmoid(input)`."""

    _function = in_functional("hardswish")
    extra_repr = Module.extra_repr


class _Exponential(_InPlace):
    _repr_format = "alpha={alpha}"

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.alpha, self.inplace)


class ELU(_Exponential):
    """Turns negative inputs into `alpha * expm1(input)`."""

    _function = in_functional("elu")


class CELU(_Exponential):
    """Turns negative inputs into `alpha * expm1(input / alpha)`."""

    _function = in_functional("celu")


class LeakyReLU(_InPlace):
    """Multiplies negative inputs by `negative_slope`."""

    _repr_format = "negative_slope={negative_slope}"

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return functional.leaky_relu(input, self.negative_slope, self.inplace)


class RReLU(_InPlace):
    """Multiplies negative inputs by slopes drawn from `[lower, upper]` in training, and otherwise by their mean."""

    _repr_format = "lower={lower}, upper={upper}"

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.lower, self.upper = lower, upper

    def forward(self, input: Tensor) -> Tensor:
        return functional.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class Threshold(_InPlace):
    """Puts `value` in place of the inputs that do not exceed `threshold`."""

    _repr_format = "threshold={threshold}, value={value}"

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.threshold, self.value = threshold, value

    def forward(self, input: Tensor) -> Tensor:
        return functional.threshold(input, self.threshold, self.value, self.inplace)


class Hardtanh(_InPlace):
    """Clamps to `[min_val, max_val]`."""

    _repr_format = "min_val={min_val}, max_val={max_val}"

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        if not min_val < max_val:
            raise AssertionError(f"Hardtanh: expected min_val below max_val, got {min_val} and {max_val}")
        self.min_val, self.max_val = min_val, max_val

    def forward(self, input: Tensor) -> Tensor:
        return functional.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """Clamps to `[0, 6]`."""

    _repr_format = ""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class PReLU(Module):
    """Multiplies negative inputs by a learned slope: one for all, or one for each channel."""

    _repr_format = "num_parameters={num_parameters}"
    weight: Parameter = member()

    def __init__(self, num_parameters: int = 1, init: float = 0.25, device: Device = None, dtype: DType = None) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter((num_parameters,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return functional.prelu(input, self.weight)


class GELU(Module):
    """Multiplies by the normal distribution function, or by an estimate of it if `approximate` is "tanh"."""

    _repr_format = "approximate={approximate!r}"

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return functional.gelu(input, approximate=self.approximate)


class Softplus(Module):
    """Computes `log1p(exp(beta * input)) / beta`, and is the identity where `beta * input > threshold`."""

    _repr_format = "beta={beta}, threshold={threshold}"

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Tensor) -> Tensor:
        return functional.softplus(input, self.beta, self.threshold)


class _Shrink(Module):
    _function: Callable[..., Tensor]
    _repr_format = "{lambd}"

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.lambd)


class Hardshrink(_Shrink):
    """Zeroes the inputs within `lambd` of zero."""

    _function = in_functional("hardshrink")


class Softshrink(_Shrink):
    """Moves the inputs towards zero by up to `lambd`."""

    _function = in_functional("softshrink")


class _AlongDim(Module):
    _function: Callable[..., Tensor]
    _repr_format = "dim={dim}"

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.dim)


class Softmax(_AlongDim):
    """Computes `exp(input)`, scaled to sum to 1 along `dim`."""

    _function = in_functional("softmax")


class Softmin(_AlongDim):
    """Computes the softmax of `-input` along `dim`."""

    _function = in_functional("softmin")


class LogSoftmax(_AlongDim):
    """Computes the logarithm of the softmax along `dim`, without overflow."""

    _function = in_functional("log_softmax")


class GLU(_AlongDim):
    """Multiplies the first half along `dim` by the sigmoid of the second."""

    _function = in_functional("glu")

    def __init__(self, dim: int = -1) -> None:
        super().__init__(dim)


class Softmax2d(Module):
    """Computes the softmax over the channels of an image or a batch of images."""

    def forward(self, input: Tensor) -> Tensor:
        check_rank(self, "input", input, 3, 4)
        return functional.softmax(input, -3)


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in `num_heads` subspaces at once, and projects the joined results.

    Inputs are `(length, batch, features)`, `(batch, length, features)` if `batch_first`, or `(length, features)`.
    """

    in_proj_weight: OptionalParameter = member()
    in_proj_bias: OptionalParameter = member()
    bias_k: OptionalParameter = member()
    bias_v: OptionalParameter = member()
    out_proj: Linear = member()

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"MultiheadAttention: expected positive sizes, got {embed_dim=} and {num_heads=}")
        if embed_dim % num_heads:
            raise AssertionError(f"MultiheadAttention: expected num_heads to divide {embed_dim=}, got {num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        self._qkv_same_embed_dim = is_joined = self.kdim == self.vdim == embed_dim
        for name, shape, is_present in [
            ("in_proj_weight", [3 * embed_dim, embed_dim], is_joined),
            ("q_proj_weight", [embed_dim, embed_dim], not is_joined),
            ("k_proj_weight", [embed_dim, self.kdim], not is_joined),
            ("v_proj_weight", [embed_dim, self.vdim], not is_joined),
            ("in_proj_bias", [3 * embed_dim], bias),
            ("bias_k", [1, 1, embed_dim], add_bias_kv),
            ("bias_v", [1, 1, embed_dim], add_bias_kv),
        ]:
            self.register_parameter(name, new_parameter(shape, device, dtype) if is_present else None)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for fill, tensors in [
            (init.xavier_uniform_, [self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]),
            (init.xavier_normal_, [self.bias_k, self.bias_v]),
        ]:
            for tensor in tensors:
                if tensor is not None:
                    fill(tensor)
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                init.zeros_(bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the attention weights if `need_weights`, which is slower.

        A bool mask hides where it is True, and any other is added to the scores. `is_causal` promises that
        `attn_mask` is the causal mask. What is hidden has no influence, even if it is NaN, and a query that sees no key
        has weights of zero.
        """
        projection = self.out_proj
        for hook in _hooks.weight_hooks(projection):  # it is never called, so nothing else would run them
            hook(projection)
        is_joined = self._qkv_same_embed_dim
        weights = [self.in_proj_weight] if is_joined else [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        attention = Attention(
            type(self).__name__,
            self.embed_dim,
            self.num_heads,
            self.batch_first,
            weights,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout if self.training else 0.0,
            projection.weight,
            projection.bias,
        )
        return attention.run(
            query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
        )
