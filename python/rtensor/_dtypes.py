"""The short names of dtypes. They hide builtins, so they have a module to themselves."""

from rtensor import _C

__all__ = ["bool", "cdouble", "cfloat", "chalf", "double", "float", "half", "int", "long", "short"]

bool: _C.dtype = vars(_C)["bool"]
short = _C.int16
int = _C.int32
long = _C.int64
half = _C.float16
float = _C.float32
double = _C.float64
chalf = _C.complex32
cfloat = _C.complex64
cdouble = _C.complex128
