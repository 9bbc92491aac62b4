"""The ranges of dtypes."""

from rtensor import _C

# The gap above 1, the greatest value, the exponent of the least normal one, and the decimal digits.
_FLOAT_FORMATS = {
    "float8_e4m3fn": (2.0**-3, 448.0, -6, 0),
    "float8_e4m3fnuz": (2.0**-3, 240.0, -7, 0),
    "float8_e5m2": (2.0**-2, 57344.0, -14, 0),
    "float8_e5m2fnuz": (2.0**-2, 57344.0, -15, 0),
    "float8_e8m0fnu": (1.0, 2.0**127, -127, 0),
    "float16": (2.0**-10, 65504.0, -14, 3),
    "bfloat16": (2.0**-7, (2 - 2.0**-7) * 2.0**127, -126, 2),
    "float32": (2.0**-23, (2 - 2.0**-23) * 2.0**127, -126, 6),
    "float64": (2.0**-52, (2 - 2.0**-52) * 2.0**1023, -1022, 15),
}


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
        if not isinstance(dtype, _C.dtype) or not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"finfo: expected a floating-point or complex dtype, got {dtype!r}")
        dtype = dtype.to_real()
        name = str(dtype).partition(".")[2]
        eps, greatest, exponent, digits = _FLOAT_FORMATS[name]
        self.bits = 8 * dtype.itemsize
        self.eps = eps
        self.max = greatest
        self.min = -greatest if dtype.is_signed else 2.0**exponent
        self.tiny = self.smallest_normal = 2.0**exponent
        self.resolution = 10.0**-digits
        self.dtype = name


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, type: _C.dtype | type[int]) -> None:
        dtype = _C.int64 if type is int else type
        if not (isinstance(dtype, _C.dtype) and "int" in str(dtype)):
            raise TypeError(f"iinfo: expected an integer dtype, got {dtype!r}")
        self.bits = 8 * dtype.itemsize
        self.min = -(1 << self.bits - 1) if dtype.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1
        self.dtype = str(dtype).partition(".")[2]
