"""Datasets, and loading them in batches."""

from rtensor import _public
from rtensor.utils.data._datapipes import DataChunk, IterDataPipe, MapDataPipe, functional_datapipe
from rtensor.utils.data._utils.fetch import _DatasetKind as _DatasetKind
from rtensor.utils.data._utils.worker import get_worker_info
from rtensor.utils.data.dataloader import DataLoader, default_collate, default_convert
from rtensor.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from rtensor.utils.data.distributed import DistributedSampler
from rtensor.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataChunk",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterDataPipe",
    "IterableDataset",
    "MapDataPipe",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "default_convert",
    "functional_datapipe",
    "get_worker_info",
    "random_split",
]

_public.publish(__name__)
