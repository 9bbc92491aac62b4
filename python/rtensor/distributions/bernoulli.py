"""Where PyTorch keeps `Bernoulli`, and where many programs import it from."""

from rtensor.distributions._discrete import Bernoulli

__all__ = ["Bernoulli"]
