"""Bessel functions, and Airy's."""

from functools import partial

import numpy as np
from scipy import special

from arrays import FEW_REAL

from .._draw import NONZERO, Domain, tensors
from .._sample import Sample

smooth = partial(Sample, dtypes=FEW_REAL, to_float=True, slack=4)
constant = partial(smooth, order=0)
WIDE = tensors(Domain(-30, 30))
ABOVE_ZERO = tensors(Domain(0.25, 8))

SAMPLES = [
    smooth("i0", tensors(NONZERO), special.i0),
    smooth("special_i1", tensors(NONZERO), special.i1),
    smooth("special_i0e", tensors(Domain(0.5, 30, signed=True)), special.i0e),
    smooth("special_i1e", tensors(Domain(0.5, 30, signed=True)), special.i1e),
    constant("special_modified_bessel_i0", tensors(NONZERO), special.i0),
    constant("special_modified_bessel_i1", tensors(NONZERO), special.i1),
    constant("special_modified_bessel_k0", ABOVE_ZERO, special.k0),
    constant("special_modified_bessel_k1", ABOVE_ZERO, special.k1),
    constant("special_scaled_modified_bessel_k0", ABOVE_ZERO, special.k0e),
    constant("special_scaled_modified_bessel_k1", ABOVE_ZERO, special.k1e),
    constant("special_bessel_j0", WIDE, special.j0),
    constant("special_bessel_j1", WIDE, special.j1),
    constant("special_bessel_y0", ABOVE_ZERO, special.y0),
    constant("special_bessel_y1", ABOVE_ZERO, special.y1),
    constant("special_spherical_bessel_j0", WIDE, lambda x: np.sinc(x / np.pi)),
    constant("special_airy_ai", tensors(Domain(-14, 4)), lambda x: special.airy(x)[0], slack=32),
]
