"""Windows of `M` points. A `sym` window is symmetric; any other is periodic, and leaves out the last of `M + 1`.

Each takes the keywords `dtype` (`float32` or `float64`), `layout`, `device` and `requires_grad`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Unpack

import rtensor
from rtensor import Tensor

if TYPE_CHECKING:
    from rtensor._typing import Options

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


def _require(holds: bool, name: str, expected: str, got: object) -> None:
    if not holds:
        raise ValueError(f"{name}: expected {expected}, got {got}")


def _window(name: str, M: int, sym: bool, options: Options, shape: Callable[[Tensor, float], Tensor]) -> Tensor:
    """`shape` is given each point's offset from the middle, in `float64`, and the middle's position."""
    dtype, layout = options.get("dtype") or rtensor.get_default_dtype(), options.get("layout")
    _require(operator.index(M) >= 0, name, "a non-negative window length", M)
    _require(dtype in (rtensor.float32, rtensor.float64), name, "float32 or float64", dtype)
    _require(layout in (None, rtensor.strided), name, "the strided layout", layout)
    window = rtensor.empty(M, **options)
    middle = (M - 1 if sym or M == 1 else M) / 2
    window.detach().copy_(shape(rtensor.arange(M, dtype=rtensor.float64, device=window.device) - middle, middle))
    return window


def _cosines(name: str, M: int, weights: list[float], sym: bool, options: Options) -> Tensor:
    def shape(offsets: Tensor, middle: float) -> Tensor:
        if M <= 1:
            return rtensor.ones_like(offsets)
        waves = (weight * (offsets * (k * math.pi / middle)).cos() for k, weight in enumerate(weights))
        return sum(waves, rtensor.zeros_like(offsets))

    return _window(name, M, sym, options, shape)


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A sum of cosines about the middle, in which `a[k]` weighs the one with `k` periods."""
    if not isinstance(a, Iterable):
        raise TypeError(f"general_cosine: expected a list or tuple of coefficients, got {type(a).__name__}")
    weights = list(a)
    _require(len(weights) > 0, "general_cosine", "at least one coefficient", "none")
    return _cosines("general_cosine", M, weights, sym, options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """`general_cosine` with the weights `alpha` and `1 - alpha`."""
    return _cosines("general_hamming", M, [alpha, 1 - alpha], sym, options)


def hamming(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A raised cosine, from 0.08 to 1 and back."""
    return _cosines("hamming", M, [0.54, 0.46], sym, options)


def hann(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A raised cosine, from 0 to 1 and back."""
    return _cosines("hann", M, [0.5, 0.5], sym, options)


def blackman(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Blackman's sum of three cosines."""
    return _cosines("blackman", M, [0.42, 0.5, 0.08], sym, options)


def nuttall(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Nuttall's sum of four cosines, with the lowest side lobes."""
    return _cosines("nuttall", M, [0.3635819, 0.4891775, 0.1365995, 0.0106411], sym, options)


def bartlett(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle from 0 to 1 and back."""
    return _window(
        "bartlett", M, sym, options, lambda x, _: rtensor.bartlett_window(M, not sym, dtype=x.dtype, device=x.device)
    )


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Kaiser's window, which a greater `beta` narrows."""
    _require(beta >= 0, "kaiser", "a non-negative beta", beta)
    return _window(
        "kaiser", M, sym, options, lambda x, _: rtensor.kaiser_window(M, not sym, beta, dtype=x.dtype, device=x.device)
    )


def cosine(M: int, *, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """Half a period of a sine, whose zeros lie half a step beyond the ends."""
    return _window("cosine", M, sym, options, lambda x, middle: (x * math.pi / (2 * middle + 1)).cos())


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Unpack[Options]) -> Tensor:
    """A bell of height 1, with a standard deviation of `std` points."""
    _require(std > 0, "gaussian", "a positive std", std)
    return _window("gaussian", M, sym, options, lambda x, _: ((x / std).square() / -2).exp())


def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Unpack[Options]
) -> Tensor:
    """`exp(-|n - center| / tau)` at each point `n`. Only a periodic window takes a `center` other than its middle."""
    _require(tau > 0, "exponential", "a positive tau", tau)
    _require(center is None or not sym, "exponential", "no center for a symmetric window", center)

    def shape(offsets: Tensor, middle: float) -> Tensor:
        return ((offsets if center is None else offsets + (middle - center)).abs() / -tau).exp()

    return _window("exponential", M, sym, options, shape)
