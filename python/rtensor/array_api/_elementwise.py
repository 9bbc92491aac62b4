"""Functions of each element."""

import builtins
import operator
from collections.abc import Callable
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.array_api._arguments import Operand, is_integral, promoted

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "ceil",
    "clip",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "equal",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "real",
    "reciprocal",
    "remainder",
    "round",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
]


def _unary(name: str, in_pytorch: str | None = None) -> Callable[[Tensor], Tensor]:
    compute: Callable[[Tensor], Tensor] = getattr(rtensor, in_pytorch or name)

    def function(x: Tensor, /) -> Tensor:
        return compute(x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`rtensor.{in_pytorch or name}`, with the standard's signature."
    return function


def _binary(
    name: str, in_pytorch: str | None = None, symbol: Callable[[Any, Any], Tensor] | None = None
) -> Callable[[Operand, Operand], Tensor]:
    """`symbol` is the tensor's own operator, if that is right for an integer that the tensor's dtype cannot hold."""
    compute: Callable[[Tensor, Tensor], Tensor] = getattr(rtensor, in_pytorch or name)

    def function(x1: Operand, x2: Operand, /) -> Tensor:
        try:
            return compute(*promoted(name, x1, x2))
        except OverflowError:
            if symbol is None:
                raise
        return symbol(x1, x2)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`rtensor.{in_pytorch or name}`, with the standard's signature and promotion."
    return function


abs = _unary("abs")
acos = _unary("acos")
acosh = _unary("acosh")
asin = _unary("asin")
asinh = _unary("asinh")
atan = _unary("atan")
atanh = _unary("atanh")
ceil = _unary("ceil")
cos = _unary("cos")
cosh = _unary("cosh")
exp = _unary("exp")
expm1 = _unary("expm1")
floor = _unary("floor")
imag = _unary("imag")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
log = _unary("log")
log1p = _unary("log1p")
log2 = _unary("log2")
log10 = _unary("log10")
logical_not = _unary("logical_not")
negative = _unary("negative")
real = _unary("real")
reciprocal = _unary("reciprocal")
signbit = _unary("signbit")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
square = _unary("square")
tan = _unary("tan")
tanh = _unary("tanh")
trunc = _unary("trunc")
bitwise_invert = _unary("bitwise_invert", "bitwise_not")
conj = _unary("conj", "conj_physical")

add = _binary("add", symbol=operator.add)
atan2 = _binary("atan2")
bitwise_and = _binary("bitwise_and", symbol=operator.and_)
bitwise_left_shift = _binary("bitwise_left_shift")
bitwise_or = _binary("bitwise_or", symbol=operator.or_)
bitwise_right_shift = _binary("bitwise_right_shift")
bitwise_xor = _binary("bitwise_xor", symbol=operator.xor)
copysign = _binary("copysign")
divide = _binary("divide", symbol=operator.truediv)
greater = _binary("greater", symbol=operator.gt)
greater_equal = _binary("greater_equal", symbol=operator.ge)
hypot = _binary("hypot")
less = _binary("less", symbol=operator.lt)
less_equal = _binary("less_equal", symbol=operator.le)
logaddexp = _binary("logaddexp")
logical_and = _binary("logical_and")
logical_or = _binary("logical_or")
logical_xor = _binary("logical_xor")
maximum = _binary("maximum")
minimum = _binary("minimum")
multiply = _binary("multiply", symbol=operator.mul)
nextafter = _binary("nextafter")
not_equal = _binary("not_equal", symbol=operator.ne)
pow = _binary("pow")
subtract = _binary("subtract", symbol=operator.sub)
equal = _binary("equal", "eq", operator.eq)


def _saturated(bound: Any, dtype: rtensor.dtype) -> Operand | None:
    """The nearest that an integer dtype has to `bound`, which a plain conversion would wrap around."""
    limits = rtensor.iinfo(dtype)
    if not isinstance(bound, Tensor):
        return None if bound is None else int(builtins.min(builtins.max(bound, limits.min), limits.max))
    return bound.to(dtype).masked_fill(bound <= limits.min, limits.min).masked_fill(bound >= limits.max, limits.max)


def clip(x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limits each element to the bounds, keeping the dtype of `x`."""
    if is_integral(x.dtype):
        min, max = _saturated(min, x.dtype), _saturated(max, x.dtype)
    return x.clone() if min is None and max is None else rtensor.clamp(x, min, max).to(x.dtype)


def floor_divide(x1: Operand, x2: Operand, /) -> Tensor:
    """The floor of each quotient."""
    x1, x2 = promoted("floor_divide", x1, x2)
    return rtensor.where(x1.isinf() | x2.isinf(), x1 / x2, x1 // x2) if x1.is_floating_point() else x1 // x2


def positive(x: Tensor, /) -> Tensor:
    """A copy of `x`."""
    return rtensor.positive(x).clone()


def remainder(x1: Operand, x2: Operand, /) -> Tensor:
    """What `floor_divide` leaves, with the sign of the divisor."""
    x1, x2 = promoted("remainder", x1, x2)
    return x1.remainder(x2).copysign(x2) if x1.is_floating_point() else x1.remainder(x2)


def round(x: Tensor, /) -> Tensor:
    """The nearest whole numbers, with halves going to the even one."""
    return rtensor.complex(x.real.round(), x.imag.round()) if rtensor.is_complex(x) else x.round()


def sign(x: Tensor, /) -> Tensor:
    """Each element over its magnitude. Zero and NaN stay."""
    return rtensor.where(x.isnan(), x, x.sign()) if rtensor.is_floating_point(x) else x.sgn().masked_fill(x == 0, 0)
