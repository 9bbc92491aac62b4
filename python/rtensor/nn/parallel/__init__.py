"""Training one model on several ranks."""

from rtensor.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DistributedDataParallel"]
