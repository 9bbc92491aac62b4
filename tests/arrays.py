"""Moves values between NumPy and tensors of any dtype and layout, and compares them."""

import numpy as np

import rtensor as torch

BOOL = (torch.bool,)
SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
UNSIGNED = (torch.uint8, torch.uint16, torch.uint32, torch.uint64)
INTEGER = SIGNED + UNSIGNED
HALF = (torch.float16, torch.bfloat16)
WIDE_FLOAT = (torch.float32, torch.float64)
FLOAT = HALF + WIDE_FLOAT
COMPLEX = (torch.complex64, torch.complex128)
EXACT = BOOL + INTEGER
INEXACT = FLOAT + COMPLEX
REAL = INTEGER + FLOAT
NUMERIC = REAL + COMPLEX
ORDERED = BOOL + REAL
ALL = BOOL + NUMERIC
# Where more integer dtypes would add only GPU kernels to compile.
FEW_INTEGER = (torch.uint8, torch.int64)
FEW_REAL = FEW_INTEGER + FLOAT

# NumPy has no bfloat16, whose values float32 holds exactly.
NUMPY = {dtype: np.dtype(str(dtype).rpartition(".")[2].replace("bfloat16", "float32")) for dtype in ALL}
FROM_NUMPY = {NUMPY[dtype]: dtype for dtype in ALL if dtype != torch.bfloat16}
EPSILON = {dtype: 2.0**-7 if dtype == torch.bfloat16 else float(np.finfo(NUMPY[dtype]).eps) for dtype in INEXACT}


def rounded(values, dtype):
    """Values that `dtype` holds exactly: in that dtype if it is exact, and else in double precision."""
    values = np.asarray(values).astype(NUMPY[dtype])
    if dtype == torch.bfloat16:
        values.view(np.uint32)[...] &= np.uint32(0xFFFF0000)
    return values if dtype in EXACT else values.astype(np.complex128 if dtype in COMPLEX else np.float64)


def to_numpy(tensor):
    tensor = tensor.detach().resolve_conj().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def contiguous(values, dtype):
    """A tensor that owns its memory."""
    return torch.from_numpy(np.array(values, NUMPY[dtype], order="C")).to(dtype, copy=True)


def transposed(values, dtype):
    """Dense, with the first dimension innermost. A complex tensor is also lazily conjugated."""
    tensor = contiguous(values.T.conj(), dtype).conj() if dtype in COMPLEX else contiguous(values.T, dtype)
    return tensor.permute(list(reversed(range(values.ndim))))


def gapped(values, dtype):
    """Every other element of a larger tensor, from an offset."""
    window = (*[slice(1, None, 2)] * values.ndim, ...)
    whole = np.ones([2 * size + 1 for size in values.shape], values.dtype)
    whole[window] = values
    return contiguous(whole, dtype)[window]


def assert_close(actual, expected, tolerance, scale=0.0):
    """Each error is at most `tolerance` times the sum of `scale` and the expected magnitude."""
    with np.errstate(all="ignore"):
        close = (actual == expected) | ((actual != actual) & (expected != expected))
        if tolerance:
            close |= np.isfinite(expected) & (abs(actual - expected) <= tolerance * (abs(expected) + scale))
    assert close.all(), f"differs at {np.argwhere(~close)[0]}:\nactual   {actual!r}\nexpected {expected!r}"


_CIRCULAR = ["sin", "cos", "tan", "asin", "acos", "atan"]
COMPLEX_FUNCTIONS = ["sqrt", "exp", "expm1", "log", "log1p", *_CIRCULAR, *(f"{name}h" for name in _CIRCULAR)]
_PARTS = [sign * size for size in (0.0, 0.5, 2.0, 30.0, np.inf) for sign in (1, -1)] + [np.nan]
COMPLEX_SPECIAL_VALUES = np.array([complex(real, imaginary) for real in _PARTS for imaginary in _PARTS])
