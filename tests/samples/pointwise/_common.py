"""What this family's samples share."""

from functools import partial

from .._draw import ANY, NONZERO, tensors
from .._sample import Sample

ONE = tensors(ANY)
TWO = tensors(ANY, ANY)
DIVISION = tensors(ANY, NONZERO)
exact = partial(Sample, special=True)
analytic = partial(Sample, special=True, to_float=True)
