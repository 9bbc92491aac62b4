"""Sorting lists of tensors into groups that one `_foreach_` call can take. Optimisers in libraries import this."""

from __future__ import annotations

from collections.abc import Sequence

import rtensor
from rtensor import Tensor

TensorListList = list[list[Tensor | None]]
Indices = list[int]


def _get_foreach_kernels_supported_devices() -> list[str]:
    return ["cuda"]


def _get_fused_kernels_supported_devices() -> list[str]:
    return ["cuda", "cpu"]


def _device_has_foreach_support(device: rtensor.device) -> bool:
    return device.type in ("cpu", "cuda")


def _has_foreach_support(tensors: Sequence[Tensor | None], device: rtensor.device) -> bool:
    plain = (Tensor, rtensor.nn.Parameter)
    return _device_has_foreach_support(device) and all(each is None or type(each) in plain for each in tensors)


def _group_tensors_by_device_and_dtype(
    tensorlistlist: Sequence[Sequence[Tensor | None]], with_indices: bool = False
) -> dict[tuple[rtensor.device, rtensor.dtype], tuple[TensorListList, Indices]]:
    """Splits parallel lists by the device and dtype of the first one's tensors. An empty list stays empty."""
    lengths = list(map(len, tensorlistlist))
    if not lengths or not lengths[0] or set(lengths) - {0, lengths[0]}:
        raise RuntimeError(f"_group_tensors_by_device_and_dtype: expected lists of one length, got lengths {lengths}")
    places: dict[tuple[rtensor.device, rtensor.dtype], Indices] = {}
    for index, tensor in enumerate(tensorlistlist[0]):
        if tensor is None:
            raise RuntimeError("_group_tensors_by_device_and_dtype: expected tensors in the first list, got None")
        places.setdefault((tensor.device, tensor.dtype), []).append(index)
    return {
        key: ([[each[i] for i in indices] if each else [] for each in tensorlistlist], indices if with_indices else [])
        for key, indices in places.items()
    }
