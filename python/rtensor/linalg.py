"""Linear algebra."""

from rtensor import _C

globals().update(_functions := _C._functions("linalg"))
LinAlgError = _C._LinAlgError
__all__ = ["LinAlgError", *_functions]
