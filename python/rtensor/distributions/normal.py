"""Where PyTorch keeps `Normal`, and where many programs import it from."""

from rtensor.distributions._continuous import Normal

__all__ = ["Normal"]
