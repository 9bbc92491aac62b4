"""Where PyTorch keeps `MultivariateNormal`, and where many programs import it from."""

from rtensor.distributions._multivariate import MultivariateNormal

__all__ = ["MultivariateNormal"]
