"""Where PyTorch keeps `Categorical`, and where many programs import it from."""

from rtensor.distributions._discrete import Categorical

__all__ = ["Categorical"]
