"""The error function's relatives, and the normal distribution's functions."""

from scipy import special

from arrays import FEW_REAL

from .._draw import PROBABILITY, UNIT, Domain, tensors
from ._common import ONE, analytic

SAMPLES = [
    analytic("erfinv", tensors(UNIT), special.erfinv, FEW_REAL),
    analytic("special_erfcx", tensors(Domain(-2, 30)), special.erfcx, FEW_REAL),
    analytic("special_ndtr", ONE, special.ndtr, FEW_REAL),
    analytic("special_log_ndtr", ONE, special.log_ndtr, FEW_REAL),
    analytic("special_ndtri", tensors(PROBABILITY), special.ndtri, FEW_REAL),
]
