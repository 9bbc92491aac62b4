"""Initial values for weights. Each function fills its tensor in place, unseen by autograd, and returns it."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable
from typing import ParamSpec

import rtensor
from rtensor import Tensor, _host
from rtensor._dispatch import overridable_by_keyword

__all__ = [
    "calculate_gain",
    "constant",
    "constant_",
    "dirac",
    "dirac_",
    "eye",
    "eye_",
    "kaiming_normal",
    "kaiming_normal_",
    "kaiming_uniform",
    "kaiming_uniform_",
    "normal",
    "normal_",
    "ones_",
    "orthogonal",
    "orthogonal_",
    "sparse",
    "sparse_",
    "trunc_normal_",
    "uniform",
    "uniform_",
    "xavier_normal",
    "xavier_normal_",
    "xavier_uniform",
    "xavier_uniform_",
    "zeros_",
]

_P = ParamSpec("_P")

# Only rounding to half precision can keep `trunc_normal_` rejecting for this many rounds.
_MOST_REJECTIONS = 4000
_GAINS = {
    "linear": 1.0,
    **{f"{kind}{rank}d": 1.0 for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)},
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 0.75,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights' spread that makes up for a nonlinearity. `param` is the slope of "leaky_relu"."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"calculate_gain: expected the slope of leaky_relu to be a number, got {param!r}")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: expected one of {', '.join(_GAINS)} or leaky_relu, got {nonlinearity!r}")
    return _GAINS[nonlinearity]


@overridable_by_keyword
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: rtensor.Generator | None = None) -> Tensor:
    """Draw uniformly from `[a, b)`."""
    with rtensor.no_grad():
        return tensor.uniform_(a, b, generator=generator)


@overridable_by_keyword
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: rtensor.Generator | None = None) -> Tensor:
    """Draw from a normal distribution."""
    with rtensor.no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: rtensor.Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies in `[a, b]`."""
    if not (std > 0 and a <= b):
        raise ValueError(f"trunc_normal_: expected std > 0 and a <= b, got std={std}, a={a} and b={b}")
    if not tensor.is_floating_point():
        raise RuntimeError(f"trunc_normal_: expected a floating-point tensor, got {tensor.dtype}")
    # The distribution function is precise only in the lower tail, so an interval above the mean is mirrored.
    scale = -std if a > mean else std
    low, high = sorted(math.erfc((mean - bound) / scale / math.sqrt(2)) / 2 for bound in (a, b))
    if high < sys.float_info.min:
        raise ValueError(f"trunc_normal_: expected an interval within 37 std of the mean {mean}, got [{a}, {b}]")
    # Rejection gives PyTorch's draws. Where it would hardly ever accept one, the distribution function is inverted.
    mass, peak = high - low, (min(max(mean, a), b) - mean) / std
    box = (b - a) / std * math.exp(-peak * peak / 2) / math.sqrt(math.tau)
    least, greatest = map(float, tensor.new_tensor([a, b], device="cpu"))

    def propose(values: Tensor) -> Tensor:
        """Fills `values`, and says which are rejected."""
        if mass > 0.3:
            values.normal_(mean, std, generator=generator)
            return (values < least) | (values > greatest)
        values.uniform_(a, b, generator=generator)
        log_height = ((values - mean) / std).square() / -2 + peak * peak / 2
        return rtensor.empty_like(values).uniform_(generator=generator).log() > log_height

    with rtensor.no_grad():
        is_worth_rejecting = mass > 0.3 or mass > box / 100
        rejected = propose(tensor) if is_worth_rejecting else rtensor.ones_like(tensor, dtype=rtensor.bool)
        for _ in range(_MOST_REJECTIONS if is_worth_rejecting else 0):
            if not _host.may_hold(rejected):
                return tensor
            values = rtensor.empty_like(tensor)
            rejected_again = propose(values)
            tensor.copy_(rtensor.where(rejected, values, tensor))
            rejected &= rejected_again
        shares = rtensor.empty_like(tensor, dtype=rtensor.float64).uniform_(low, high, generator=generator)
        values = (rtensor.special.ndtri(shares.clamp(min=sys.float_info.min)) * scale + mean).clamp(a, b)
        return tensor.copy_(rtensor.where(rejected, values, tensor))


@overridable_by_keyword
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    with rtensor.no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def _check_rank(operation: str, tensor: Tensor, *ranks: int) -> None:
    if tensor.dim() not in ranks:
        expected = " or ".join(map(str, ranks))
        raise ValueError(f"{operation}: expected a tensor with {expected} dimensions, got {tensor.dim()}")


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    _check_rank("eye_", tensor, 2)
    with rtensor.no_grad():
        tensor.zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that each group passes on as many of its input channels as it can."""
    _check_rank("dirac_", tensor, 3, 4, 5)
    outputs, _, *window = tensor.shape
    if groups < 1 or outputs % groups:
        raise ValueError(f"dirac_: expected groups to divide the {outputs} output channels, got {groups}")
    with rtensor.no_grad():
        centre = tensor.zero_()[..., *(size // 2 for size in window)]
        centre.unflatten(0, (groups, outputs // groups)).diagonal(0, 1, 2).fill_(1)
    return tensor


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: rtensor.Generator | None = None) -> Tensor:
    """Draw a matrix normally around zero, then clear the fraction `sparsity` of each column."""
    _check_rank("sparse_", tensor, 2)
    rows = tensor.shape[0]
    cleared = math.ceil(sparsity * rows)
    with rtensor.no_grad():
        tensor.normal_(0, std, generator=generator)
        for column in range(tensor.shape[1]):
            tensor[rtensor.randperm(rows, generator=generator, device=tensor.device)[:cleared], column] = 0
    return tensor


def _fans(operation: str, tensor: Tensor) -> dict[str, int]:
    if tensor.dim() < 2:
        raise ValueError(f"{operation}: expected a tensor with at least 2 dimensions, got {tensor.dim()}")
    outputs, inputs, *window = tensor.shape
    return {"fan_in": inputs * math.prod(window), "fan_out": outputs * math.prod(window)}


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """Private in PyTorch too, but custom layers call it to initialise their biases."""
    fans = _fans("_calculate_fan_in_and_fan_out", tensor)
    return fans["fan_in"], fans["fan_out"]


def _calculate_correct_fan(tensor: Tensor, mode: str, operation: str = "_calculate_correct_fan") -> int:
    fan = _fans(operation, tensor).get(mode.lower())
    if fan is None:
        raise ValueError(f"{operation}: expected mode 'fan_in' or 'fan_out', got {mode!r}")
    return fan


# Only an empty tensor has a fan of zero. Nothing is drawn for it, so any spread will do.
def _xavier_std(operation: str, tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(1, sum(_fans(operation, tensor).values())))


def _kaiming_std(operation: str, tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode, operation)
    return calculate_gain(nonlinearity, a) / math.sqrt(max(1, fan))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: rtensor.Generator | None = None) -> Tensor:
    """Draw uniformly around zero, with standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    bound = math.sqrt(3) * _xavier_std("xavier_uniform_", tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: rtensor.Generator | None = None) -> Tensor:
    """Draw normally around zero, with standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0.0, _xavier_std("xavier_normal_", tensor, gain), generator)


@overridable_by_keyword
def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: rtensor.Generator | None = None,
) -> Tensor:
    """Draw uniformly around zero, with standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    bound = math.sqrt(3) * _kaiming_std("kaiming_uniform_", tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: rtensor.Generator | None = None,
) -> Tensor:
    """Draw normally around zero, with standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return normal_(tensor, 0.0, _kaiming_std("kaiming_normal_", tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: rtensor.Generator | None = None) -> Tensor:
    """Draw a matrix with orthonormal rows or columns, times `gain`. Dimensions after the first count as one."""
    if tensor.dim() < 2:
        raise ValueError(f"orthogonal_: expected a tensor with at least 2 dimensions, got {tensor.dim()}")
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    dtype = rtensor.promote_types(tensor.dtype, rtensor.float32)
    noise = tensor.new_empty((rows, columns), dtype=dtype).normal_(generator=generator)
    q, r = rtensor.linalg.qr(noise.T if rows < columns else noise)
    q = q * r.diagonal().sgn() * gain  # without these signs the draw would not be uniform
    with rtensor.no_grad():
        return tensor.copy_((q.T if rows < columns else q).reshape(tensor.shape))


def _old_spelling(function: Callable[_P, Tensor]) -> Callable[_P, Tensor]:
    name = function.__name__.removesuffix("_")

    def spelling(*args: _P.args, **kwargs: _P.kwargs) -> Tensor:
        warnings.warn(f"nn.init.{name} is deprecated; use nn.init.{name}_", FutureWarning, stacklevel=2)
        return function(*args, **kwargs)

    spelling.__name__ = spelling.__qualname__ = name
    spelling.__doc__ = f"A deprecated name for `{name}_`."
    vars(spelling)["__wrapped__"] = function
    return spelling


constant = _old_spelling(constant_)
dirac = _old_spelling(dirac_)
eye = _old_spelling(eye_)
kaiming_normal = _old_spelling(kaiming_normal_)
kaiming_uniform = _old_spelling(kaiming_uniform_)
normal = _old_spelling(normal_)
orthogonal = _old_spelling(orthogonal_)
sparse = _old_spelling(sparse_)
uniform = _old_spelling(uniform_)
xavier_normal = _old_spelling(xavier_normal_)
xavier_uniform = _old_spelling(xavier_uniform_)

# Private in PyTorch too, but libraries call them.
_no_grad_uniform_, _no_grad_normal_, _no_grad_trunc_normal_ = uniform_, normal_, trunc_normal_
_no_grad_fill_, _no_grad_zero_ = constant_, zeros_
