"""Where PyTorch keeps `Uniform`, and where many programs import it from."""

from rtensor.distributions._continuous import Uniform

__all__ = ["Uniform"]
