"""One process that divides each batch among several GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Generic, TypeVar

import rtensor
from rtensor import Tensor
from rtensor.nn.modules._arguments import Device
from rtensor.nn.modules.module import Module
from rtensor.nn.parallel.scatter_gather import gather, scatter_kwargs
from rtensor.nn.utils.stateless import functional_call

__all__ = ["DataParallel", "data_parallel"]

_M = TypeVar("_M", bound=Module)


def _index(device: Device) -> int:
    if isinstance(device, int):
        return device
    if (gpu := rtensor.device(device or "cuda")).type != "cuda":
        raise ValueError(f"DataParallel: expected a CUDA device, got {gpu}")
    return rtensor.cuda.current_device() if gpu.index is None else gpu.index


def _run_shares(module: Module, args: Sequence[Any], kwargs: Sequence[Any], devices: list[rtensor.device]) -> list[Any]:
    """The first device runs the module itself. The others run it with copies, which gradients flow back through."""
    own = dict[str, Tensor](module.named_parameters()) | dict(module.named_buffers())
    for name, tensor in own.items():
        if tensor.device != devices[0]:
            raise RuntimeError(f"DataParallel: expected the module on {devices[0]}, got {name!r} on {tensor.device}")
    copies = [{name: x.to(device, copy=True) for name, x in own.items()} for device in devices[1 : len(args)]]
    outputs = []
    # A call returns once its kernels are queued, so the GPUs work at the same time.
    for tensors, inputs, keywords, device in zip([None, *copies], args, kwargs, devices, strict=False):
        with rtensor.cuda.device(device) if device.type == "cuda" else nullcontext():
            if tensors is None:
                outputs.append(module(*inputs, **keywords))
            else:
                outputs.append(functional_call(module, tensors, inputs, keywords))
    return outputs


class DataParallel(Module, Generic[_M]):
    """Splits each input along `dim` among GPUs, by default all of them, and joins the outputs on `output_device`.

    The module must be on the first GPU, and only that one's changes to buffers are kept. With no GPU it is just called.
    """

    module: _M

    def __init__(
        self, module: _M, device_ids: Sequence[Device] | None = None, output_device: Device = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        self.device_ids: list[int] = []
        if not (count := rtensor.cuda.device_count()):
            return
        self.device_ids = [_index(device) for device in (range(count) if device_ids is None else device_ids)]
        if not self.device_ids or not all(0 <= index < count for index in self.device_ids):
            raise ValueError(f"DataParallel: expected device_ids among the {count} GPUs, got {self.device_ids}")
        self.output_device = self.device_ids[0] if output_device is None else _index(output_device)
        self.src_device_obj = rtensor.device("cuda", self.device_ids[0])
        if len(self.device_ids) == 1:
            module.to(self.src_device_obj)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        devices = [rtensor.device("cuda", index) for index in self.device_ids]
        args, keywords = self.scatter(inputs, kwargs, self.device_ids)
        outputs = _run_shares(self.module, args, keywords, devices)
        return outputs[0] if len(devices) == 1 else self.gather(outputs, self.output_device)

    def scatter(self, inputs: tuple[Any, ...], kwargs: dict[str, Any] | None, device_ids: Sequence[Device]) -> Any:
        """The positional arguments of each GPU, and its keywords. A subclass may divide them in another way."""
        return scatter_kwargs(inputs, kwargs, device_ids, self.dim)

    def gather(self, outputs: Sequence[Any], output_device: Device) -> Any:
        """The joined outputs."""
        return gather(outputs, output_device, self.dim)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[Device] | None = None,
    output_device: Device = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """One call of `DataParallel(module, device_ids, output_device, dim)`."""
    inputs = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    return DataParallel(module, device_ids, output_device, dim)(*inputs, **(module_kwargs or {}))
