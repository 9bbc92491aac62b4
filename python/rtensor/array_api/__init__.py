"""The Python array API standard, 2024.12, on ordinary tensors. `Tensor.__array_namespace__()` returns this module."""

# ruff: noqa: F403
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from rtensor import bool as bool
from rtensor import complex64 as complex64
from rtensor import complex128 as complex128
from rtensor import float32 as float32
from rtensor import float64 as float64
from rtensor import int8 as int8
from rtensor import int16 as int16
from rtensor import int32 as int32
from rtensor import int64 as int64
from rtensor import newaxis as newaxis
from rtensor import uint8 as uint8
from rtensor import uint16 as uint16
from rtensor import uint32 as uint32
from rtensor import uint64 as uint64
from rtensor.array_api import fft as fft
from rtensor.array_api import linalg as linalg
from rtensor.array_api._creation import *
from rtensor.array_api._dtypes import *
from rtensor.array_api._elementwise import *
from rtensor.array_api._info import Info as __array_namespace_info__  # noqa: F401
from rtensor.array_api._manipulation import *
from rtensor.array_api._reductions import *
from rtensor.array_api._searching import *
from rtensor.array_api.linalg import matmul as matmul
from rtensor.array_api.linalg import matrix_transpose as matrix_transpose
from rtensor.array_api.linalg import tensordot as tensordot
from rtensor.array_api.linalg import vecdot as vecdot

__array_api_version__ = "2024.12"
