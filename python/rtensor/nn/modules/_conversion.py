"""Converting a model's tensors, as `Module.to` does, so that those which were tied stay tied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import rtensor
from rtensor import Tensor, _layouts

_Function = Callable[[Tensor], Tensor]


def _parse_to(
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    *,
    memory_format: rtensor.memory_format | None = None,
) -> tuple[rtensor.device | None, Any, bool, rtensor.memory_format | None]:
    """The device, dtype, `non_blocking` and memory format in any form of the arguments of `Module.to`."""
    if isinstance(device, rtensor.dtype | Tensor):
        if isinstance(dtype, rtensor.dtype):
            raise TypeError(f"Module.to: expected a device before dtype {dtype}, got {type(device).__name__}")
        non_blocking = non_blocking or bool(dtype)
        device, dtype = (device.device, device.dtype) if isinstance(device, Tensor) else (None, device)
    return None if device is None else rtensor.device(device), dtype, non_blocking, memory_format


def _extent(tensor: Tensor) -> range:
    """The positions in its storage from a tensor's first element to its last."""
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.storage_offset(), tensor.storage_offset() + reach + 1)


def _overlapping(tensors: list[Tensor]) -> Iterator[tuple[range, list[Tensor]]]:
    """The groups of two or more that overlap in their common storage, each with its extent."""
    groups: list[tuple[range, list[Tensor]]] = []
    for extent, tensor in sorted(((_extent(tensor), tensor) for tensor in tensors), key=lambda pair: pair[0].start):
        if groups and extent.start in groups[-1][0]:
            whole, members = groups.pop()
            members.append(tensor)
            groups.append((range(whole.start, max(whole.stop, extent.stop)), members))
        else:
            groups.append((extent, [tensor]))
    # Tensors that all have gaps, such as a matrix's columns, are more likely interleaved than tied.
    return (group for group in groups if len(group[1]) > 1 and any(len(_extent(x)) == x.numel() for x in group[1]))


class Conversion:
    """Applies `function` once to each parameter and buffer, however many modules hold it.

    Those of `tensors` that overlap in memory do so afterwards too, for which `function` must treat each element alone.
    `arrange` then gives any tensor its memory format.
    """

    def __init__(self, function: _Function, tensors: Iterable[Tensor] = (), arrange: _Function | None = None) -> None:
        self._function, self._arrange = function, arrange or (lambda tensor: tensor)
        # By identity. The originals are kept too, so that no identity is reused.
        self._done: dict[int, tuple[Tensor, Tensor]] = {}
        self._tied: dict[int, Tensor] = {}
        by_storage = defaultdict(list)
        for tensor in {id(tensor): tensor for tensor in tensors}.values():
            if _layouts.is_plain(tensor) and tensor.numel() and 0 not in tensor.stride() and not tensor.is_conj():
                by_storage[tensor.untyped_storage()._cdata, tensor.dtype].append(tensor)
        for sharing in by_storage.values():
            for extent, members in _overlapping(sharing) if len(sharing) > 1 else ():
                self._convert_together(extent, members)

    def _convert_together(self, extent: range, members: list[Tensor]) -> None:
        memory = members[0].detach().rename(None).as_strided((len(extent),), (1,), extent.start)
        converted, views = self._function(memory), {}
        for tensor in members:
            geometry = tuple(tensor.shape), tensor.stride(), tensor.storage_offset() - extent.start
            if geometry not in views:
                view = tensor if converted is memory else converted.as_strided(*geometry)._with_names(tensor.names)
                views[geometry] = view, self._arrange(view)
            view, arranged = views[geometry]
            self._tied[id(tensor)] = tensor if converted is memory and arranged is view else arranged.detach()

    def __call__(self, tensor: Tensor) -> Tensor:
        return self._arrange(self._function(tensor))

    def _converted(self, tensor: Tensor) -> Tensor:
        return self._tied.pop(id(tensor)) if id(tensor) in self._tied else self(tensor)

    def of_buffer(self, buffer: Tensor) -> Tensor:
        if isinstance(buffer, rtensor.nn.Parameter):
            self.update(buffer)
        elif id(buffer) not in self._done:
            self._done[id(buffer)] = buffer, self._converted(buffer)
        return self._done[id(buffer)][1]

    def update(self, parameter: Tensor) -> None:
        """The object stays, because optimisers and other modules refer to it."""
        if id(parameter) in self._done:
            return
        self._done[id(parameter)] = parameter, parameter
        with rtensor.no_grad():
            if (data := self._converted(parameter)) is parameter:
                return
            grad = parameter.grad
            converted = None if grad is None else self(grad)
            parameter.grad = None
            try:
                parameter.data, grad = data, converted
            finally:
                parameter.grad = grad
