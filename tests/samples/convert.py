"""A tensor's properties, copies and conversions."""

from functools import partial

import numpy as np

import rtensor as torch
from arrays import ALL, COMPLEX, EXACT, FROM_NUMPY, HALF, NUMPY, ORDERED, SIGNED, UNSIGNED

from ._draw import TESTED, Domain, tensors
from ._sample import Sample

ONE = tensors()
# The reference sees these dtypes as they are, and the others widened.
UNWIDENED = (*EXACT, torch.float64, torch.complex128)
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


def conversion(name, dtype, *args):
    """Complex values are left out where the imaginary part would be lost."""
    return Sample(
        name,
        lambda d: (d.tensor(domain=Domain(0, 4)), *args),
        lambda x, *args: x.astype(NUMPY[dtype]),
        ALL if dtype in COMPLEX else ORDERED,
        result=dtype,
        order=2 * (dtype in (torch.float64, torch.complex128)),
    )


def copy(x, source):
    x[...] = source
    return x


def same(x, *ignored):
    return x


def shrinking(d):
    return d.sized(4, 7), [d.size(), d.size()]


def resize(x, shape):
    return x.ravel()[: np.prod(shape)].reshape(shape)


def promote_types(*dtypes):
    return FROM_NUMPY[np.result_type(*map(NUMPY.get, dtypes))]


def can_cast(source, target):
    rank = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
    return rank[NUMPY[source].kind] <= rank[NUMPY[target].kind]


SAMPLES = [
    Sample("dim", ONE, np.ndim),
    Sample("ndim", ONE, np.ndim),
    Sample("numel", ONE, np.size),
    Sample("element_size", ONE, lambda x: x.itemsize, UNWIDENED),
    Sample("itemsize", ONE, lambda x: x.itemsize, UNWIDENED),
    Sample("nbytes", ONE, lambda x: x.nbytes, UNWIDENED),
    Sample("storage_offset", ONE, lambda x: 0, strided=False),
    Sample("is_contiguous", ONE, lambda x: True, strided=False),
    Sample("is_conj", ONE, lambda x: False, strided=False),
    Sample("is_floating_point", ONE, lambda x: x.dtype.kind == "f"),
    Sample("is_complex", ONE, np.iscomplexobj),
    Sample("is_signed", ONE, lambda x: x.dtype.kind in "ifc"),
    Sample("is_set_to", lambda d: [d.tensor()] * 2, np.shares_memory),
    Sample("item", lambda d: [d.sized(*[1] * d.integer(0, 2))], lambda x: x.item()),
    Sample("result_type", lambda d: (d.tensor(1), 1), lambda x, y: FROM_NUMPY[np.result_type(x, y)], UNWIDENED),
    Sample("promote_types", lambda d: (TESTED, d.choice(*SIGNED)), promote_types, SIGNED + UNSIGNED[:3]),
    Sample("can_cast", lambda d: (TESTED, d.choice(*ALL)), can_cast),
    untracked("detach", ONE, same, view=True),
    untracked("detach_", ONE, same, strided=False),
    Sample("clone", ONE, same, special=True),
    Sample("contiguous", ONE, same),
    Sample("resolve_conj", ONE, same),
    Sample("cpu", ONE, same, view=True),
    Sample("_pin_memory", ONE, same),
    Sample("pin_memory", ONE, same),
    Sample("is_pinned", ONE, lambda x: False),
    Sample("get_device", ONE, lambda x: -1),
    Sample("copy_", lambda d: (x := d.tensor(), d.under(x)), copy, special=True),
    Sample("fill_", lambda d: (d.tensor(), d.choice(1, d.sized())), copy),
    Sample("zero_", ONE, np.zeros_like),
    *(conversion(name, dtype) for name, dtype in CONVERSIONS.items()),
    *(conversion("to", dtype, dtype) for dtype in UNSIGNED[1:]),
    conversion("to", torch.float64, "cpu", torch.float64),
    conversion("to", torch.complex128, np.ones(2, complex)),
    conversion("dequantize", torch.float32),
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
        lambda d: (d.sized(4, 7), d.sized(*shrinking(d)[1])),
        lambda x, y: resize(x, y.shape),
        strided=False,
    ),
    untracked("set_", lambda d: (d.tensor(), d.tensor()), lambda x, source: source),
    untracked("set_", ONE, lambda x: x.ravel()[:0]),
]
