"""Layers and losses as plain functions."""

from rtensor import _C

globals().update(_functions := _C._functions("nn.functional"))
__all__ = list(_functions)
