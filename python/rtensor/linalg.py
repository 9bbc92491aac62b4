"""Linear algebra."""

from rtensor import _C

globals().update(_functions := _C._functions("linalg"))
__all__ = list(_functions)
