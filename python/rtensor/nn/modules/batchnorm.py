"""Where PyTorch keeps `_BatchNorm`, and where many programs import it from."""

from rtensor.nn._normalization import BatchNorm1d, BatchNorm2d, BatchNorm3d, _BatchNorm
from rtensor.nn._sync_batch_norm import SyncBatchNorm

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "SyncBatchNorm", "_BatchNorm"]
