"""Where PyTorch keeps `Module`, and where many programs import it from."""

from rtensor.nn._module import Module

__all__ = ["Module"]
