"""The ranges of dtypes."""

from rtensor import _C

# Bits of the fraction, and the greatest exponent.
_FLOAT_FORMATS = {_C.float16: (10, 15), _C.bfloat16: (7, 127), _C.float32: (23, 127), _C.float64: (52, 1023)}
_DECIMAL_DIGITS = {_C.float16: 3, _C.bfloat16: 2, _C.float32: 6, _C.float64: 15}


class _Limits:
    dtype: str

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value}' for name, value in vars(self).items())})"


class finfo(_Limits):
    """The limits of a floating-point dtype, or of each part of a complex one. By default, of the default dtype."""

    def __init__(self, type: _C.dtype | type[float] | None = None) -> None:
        dtype = _C.get_default_dtype() if type is None else _C.float64 if type is float else type
        if not isinstance(dtype, _C.dtype) or dtype.to_real() not in _FLOAT_FORMATS:
            raise TypeError(f"finfo: expected a floating-point or complex dtype, got {dtype!r}")
        dtype = dtype.to_real()
        fraction, exponent = _FLOAT_FORMATS[dtype]
        self.bits = 8 * dtype.itemsize
        self.eps = 2.0**-fraction
        self.max = (2 - self.eps) * 2.0**exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - exponent)
        self.resolution = 10.0 ** -_DECIMAL_DIGITS[dtype]
        self.dtype = str(dtype).removeprefix("rtensor.")


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, type: _C.dtype | type[int]) -> None:
        dtype = _C.int64 if type is int else type
        if not (isinstance(dtype, _C.dtype) and "int" in str(dtype)):
            raise TypeError(f"iinfo: expected an integer dtype, got {dtype!r}")
        self.bits = 8 * dtype.itemsize
        self.min = -(1 << self.bits - 1) if dtype.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1
        self.dtype = str(dtype).removeprefix("rtensor.")
