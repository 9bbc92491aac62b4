"""Conversion, promotion and kinds of dtypes."""

from dataclasses import dataclass
from functools import reduce

import rtensor
from rtensor import Tensor
from rtensor.array_api._arguments import Device

__all__ = ["astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

Kind = rtensor.dtype | str

_SIGNED = (rtensor.int8, rtensor.int16, rtensor.int32, rtensor.int64)
_UNSIGNED = (rtensor.uint8, rtensor.uint16, rtensor.uint32, rtensor.uint64)
_REAL = (rtensor.float16, rtensor.bfloat16, rtensor.float32, rtensor.float64)
_COMPLEX = (rtensor.complex32, rtensor.complex64, rtensor.complex128)
_KINDS = {
    "bool": (rtensor.bool,),
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED + _UNSIGNED,
    "real floating": _REAL,
    "complex floating": _COMPLEX,
    "numeric": _SIGNED + _UNSIGNED + _REAL + _COMPLEX,
}


@dataclass(frozen=True)
class FloatLimits:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: rtensor.dtype


@dataclass(frozen=True)
class IntegerLimits:
    bits: int
    max: int
    min: int
    dtype: rtensor.dtype


def _dtype_of(source: rtensor.dtype | Tensor) -> rtensor.dtype:
    return source.dtype if isinstance(source, Tensor) else source


def astype(x: Tensor, dtype: rtensor.dtype, /, *, copy: bool = True, device: Device = None) -> Tensor:
    """`x` in another dtype."""
    return x.to(device, dtype, copy=copy)


def can_cast(from_: rtensor.dtype | Tensor, to: rtensor.dtype, /) -> bool:
    """Whether the standard's promotion leads from one dtype to the other."""
    source = _dtype_of(from_)
    if source in _UNSIGNED and to in _SIGNED:
        return source.itemsize < to.itemsize
    is_alike = any(source in kind and to in kind for kind in ((rtensor.bool,), _SIGNED, _UNSIGNED, _REAL + _COMPLEX))
    return is_alike and rtensor.promote_types(source, to) is to


def finfo(type: rtensor.dtype | Tensor, /) -> FloatLimits:
    """The precision and range of a floating-point dtype."""
    limits = rtensor.finfo(_dtype_of(type))
    return FloatLimits(limits.bits, limits.eps, limits.max, limits.min, limits.tiny, getattr(rtensor, limits.dtype))


def iinfo(type: rtensor.dtype | Tensor, /) -> IntegerLimits:
    """The range of an integer dtype."""
    limits = rtensor.iinfo(_dtype_of(type))
    return IntegerLimits(limits.bits, limits.max, limits.min, getattr(rtensor, limits.dtype))


def isdtype(dtype: rtensor.dtype, kind: Kind | tuple[Kind, ...]) -> bool:
    """Whether `dtype` is of a kind, such as "integral", or of any of several."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, rtensor.dtype):
        return dtype is kind
    if kind not in _KINDS:
        raise ValueError(f"isdtype: expected a dtype or one of {list(_KINDS)}, got {kind!r}")
    return dtype in _KINDS[kind]


def result_type(*arrays_and_dtypes: Tensor | rtensor.dtype | complex) -> rtensor.dtype:
    """The dtype that the arguments promote to."""
    dtypes = [_dtype_of(item) for item in arrays_and_dtypes if isinstance(item, Tensor | rtensor.dtype)]
    if not dtypes:
        raise ValueError(f"result_type: expected at least one array or dtype, got {arrays_and_dtypes}")
    dtype = reduce(rtensor.promote_types, dtypes)
    for item in arrays_and_dtypes:
        if not isinstance(item, Tensor | rtensor.dtype):
            dtype = rtensor.result_type(rtensor.empty(0, dtype=dtype, device="cpu"), item)
    return dtype
