"""The table's top-level functions."""

from rtensor import _C

globals().update(_functions := _C._functions(""))
__all__ = list(_functions)
