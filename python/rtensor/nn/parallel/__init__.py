"""Training one model on several GPUs or ranks."""

from rtensor.nn.parallel.data_parallel import DataParallel, data_parallel
from rtensor.nn.parallel.distributed import DistributedDataParallel
from rtensor.nn.parallel.scatter_gather import gather, scatter

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel", "gather", "scatter"]
