"""Discrete Fourier transforms."""

from rtensor import _C

globals().update(_functions := _C._functions("fft"))
__all__ = list(_functions)
