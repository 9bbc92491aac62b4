"""Copies, conversions, and pointing a tensor at other memory."""

from functools import partial

import numpy as np

import rtensor as torch
from arrays import HALF, UNSIGNED

from .._common import ONE, conversion
from .._sample import Sample

CONVERSIONS = {
    "bool": torch.bool,
    "byte": torch.uint8,
    "char": torch.int8,
    "short": torch.int16,
    "int": torch.int32,
    "long": torch.int64,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "float": torch.float32,
    "double": torch.float64,
    "cfloat": torch.complex64,
    "cdouble": torch.complex128,
}
untracked = partial(Sample, order=0)


def copy(x, source):
    x[...] = source
    return x


def same(x, *ignored):
    return x


def shrinking(d):
    return d.sized(d.grown(4), d.grown(7)), [d.size(), d.size()]


def resize(x, shape):
    return x.ravel()[: np.prod(shape)].reshape(shape)


SAMPLES = [
    untracked("detach", ONE, same, view=True),
    untracked("detach_", ONE, same, strided=False),
    Sample("clone", ONE, same, special=True),
    Sample("contiguous", ONE, same),
    Sample("resolve_conj", ONE, same),
    Sample("cpu", ONE, same, view=True),
    Sample("_pin_memory", ONE, same),
    Sample("pin_memory", ONE, same),
    Sample("is_pinned", ONE, lambda x: False),
    Sample("copy_", lambda d: (x := d.tensor(), d.under(x)), copy, special=True),
    Sample("fill_", lambda d: (d.tensor(), d.choice(1, d.sized())), copy),
    Sample("zero_", ONE, np.zeros_like),
    *(conversion(name, dtype) for name, dtype in CONVERSIONS.items()),
    *(conversion("to", dtype, dtype) for dtype in UNSIGNED[1:]),
    conversion("to", torch.float64, "cpu", torch.float64),
    conversion("to", torch.complex128, np.ones(2, complex)),
    conversion("type_as", torch.float64, np.ones(2)),
    Sample(
        "_autocast_to_reduced_precision",
        lambda d: (d.tensor(), False, True, torch.float16, torch.bfloat16),
        same,
        (torch.float32,),
        result=torch.bfloat16,
    ),
    Sample("_autocast_to_full_precision", lambda d: (d.tensor(), False, True), same, HALF, result=torch.float32),
    untracked("resize_", shrinking, resize, strided=False),
    untracked(
        "resize_as_",
        lambda d: (d.sized(d.grown(4), d.grown(7)), d.sized(*shrinking(d)[1])),
        lambda x, y: resize(x, y.shape),
        strided=False,
    ),
    untracked("set_", lambda d: (d.tensor(), d.tensor()), lambda x, source: source),
    untracked("set_", ONE, lambda x: x.ravel()[:0]),
    Sample("resolve_neg", ONE, same, view=True),
    Sample("fill", lambda d: (d.tensor(), d.choice(1, d.sized())), lambda x, value: copy(x.copy(), value)),
]
