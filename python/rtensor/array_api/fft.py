"""The standard's Fourier transform extension."""

from collections.abc import Sequence
from typing import Protocol

import rtensor
from rtensor import Tensor
from rtensor.array_api._arguments import Axes, Device, DType

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

_Sizes = Sequence[int] | None


class _AlongOne(Protocol):
    def __call__(self, x: Tensor, /, *, n: int | None = ..., axis: int = ..., norm: str = ...) -> Tensor: ...


class _AlongSeveral(Protocol):
    def __call__(self, x: Tensor, /, *, s: _Sizes = ..., axes: _Sizes = ..., norm: str = ...) -> Tensor: ...


def _along_one(name: str) -> _AlongOne:
    def function(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
        result: Tensor = getattr(rtensor.fft, name)(x, n, axis, norm)
        return result.resolve_conj()

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`rtensor.fft.{name}`, with the standard's signature."
    return function


def _along_several(name: str) -> _AlongSeveral:
    def function(x: Tensor, /, *, s: _Sizes = None, axes: _Sizes = None, norm: str = "backward") -> Tensor:
        result: Tensor = getattr(rtensor.fft, name)(x, s, axes, norm)
        return result

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`rtensor.fft.{name}`, with the standard's signature."
    return function


fft, ifft, rfft, irfft, hfft, ihfft = map(_along_one, ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
fftn, ifftn, rfftn, irfftn = map(_along_several, ["fftn", "ifftn", "rfftn", "irfftn"])


def fftfreq(n: int, /, *, d: float = 1.0, dtype: DType = None, device: Device = None) -> Tensor:
    """The frequencies of `fft`, for `n` samples `d` apart."""
    return rtensor.fft.fftfreq(n, d, dtype=dtype, device=device)


def rfftfreq(n: int, /, *, d: float = 1.0, dtype: DType = None, device: Device = None) -> Tensor:
    """The frequencies of `rfft`, for `n` samples `d` apart."""
    return rtensor.fft.rfftfreq(n, d, dtype=dtype, device=device)


def fftshift(x: Tensor, /, *, axes: Axes | None = None) -> Tensor:
    """Moves the zero frequency to the centre."""
    return rtensor.fft.fftshift(x, axes)


def ifftshift(x: Tensor, /, *, axes: Axes | None = None) -> Tensor:
    """Undoes `fftshift`."""
    return rtensor.fft.ifftshift(x, axes)
