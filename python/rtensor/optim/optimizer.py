"""Where PyTorch keeps the base class, and where many programs import it from."""

from rtensor.optim._optimizer import Optimizer

__all__ = ["Optimizer"]
