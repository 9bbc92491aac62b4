"""What a tensor says of its shape, dtype and memory."""

import numpy as np

import rtensor as torch
from arrays import ALL, EXACT, FROM_NUMPY, NUMPY, SIGNED, UNSIGNED

from .._common import ONE
from .._draw import TESTED
from .._sample import Sample

# The reference sees these dtypes as they are, and the others widened.
UNWIDENED = (*EXACT, torch.float64, torch.complex128)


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
    Sample("get_device", ONE, lambda x: -1),
    Sample("is_nonzero", lambda d: [d.sized(*[1] * d.integer(0, 2))], lambda x: bool(x.item())),
    Sample("is_same_size", lambda d: (d.tensor(), d.tensor()), lambda x, y: x.shape == y.shape),
    *(Sample(name, ONE, lambda x: False) for name in ("is_neg", "is_inference", "is_distributed")),
]
