"""Operators that take functions."""

from rtensor._control_flow import cond, while_loop
from rtensor._higher_order_ops.associative_scan import associative_scan

__all__ = ["associative_scan", "cond", "while_loop"]
