"""Special functions."""

from rtensor import _C

globals().update(_functions := _C._functions("special"))
__all__ = list(_functions)
