"""The changes that loading a state dict makes to a model: all of them, or none."""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import rtensor
from rtensor import Tensor, _layouts, _ops
from rtensor.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from rtensor.nn.modules.module import Module


class Slot(NamedTuple):
    """Where a module holds a parameter or a buffer."""

    module: Module
    name: str

    @property
    def is_parameter(self) -> bool:
        return self.name in self.module._parameters

    @property
    def tensor(self) -> Any:
        return (self.module._parameters if self.is_parameter else self.module._buffers).get(self.name)


def _address(tensor: Tensor) -> int:
    """`data_ptr`, which would keep `compile` from packing the tensor."""
    if tensor.is_meta or not tensor.numel():
        return 0
    return tensor.untyped_storage()._address() + tensor.storage_offset() * tensor.element_size()


def view_key(x: Tensor) -> Hashable:
    """Equal for tensors that show the same elements of one storage in the same way."""
    if x._bits:
        return x._bits, view_key(_ops._grouped_bytes(x))
    if not _layouts.is_plain(x):
        return id(x)
    return x.untyped_storage()._cdata, x.storage_offset(), x.dtype, x.shape, x.stride(), x.is_conj()


def is_same_view(a: Tensor, b: Tensor) -> bool:
    if not (_layouts.is_plain(a) and _layouts.is_plain(b)):
        return view_key(a) == view_key(b)
    first, second = ((x.device, _address(x), x.dtype, x.shape, x.stride(), x.is_conj()) for x in (a, b))
    return first == second


def _have_same_values(a: Tensor, b: Tensor) -> bool:
    if is_same_view(a, b) or a.is_meta or b.is_meta:
        return a.is_meta == b.is_meta
    if a._bits and b._bits:
        a, b = _ops._grouped_bytes(a), _ops._grouped_bytes(b)
        return a.equal(b.to(a.device))
    a, b = (x.detach().dequantize() if x.is_quantized else x.detach().to_dense() for x in (a, b))
    b = b.to(a.device)
    return bool(((a == b) | (a.isnan() & b.isnan())).all())


def _cannot_fail(target: Tensor, source: Tensor) -> bool:
    if target._bits and target._bits == source._bits:
        target, source = _ops._grouped_bytes(target), _ops._grouped_bytes(source)
    if not (_layouts.is_plain(target) and _layouts.is_plain(source)) or source.is_complex() > target.is_complex():
        return False
    if 0 in target.stride() or target.has_names() or source.has_names():
        return False
    try:
        target.detach().as_strided((0,), (1,)).zero_()
    except RuntimeError:  # read-only memory
        return False
    return True


class Writes:
    """Writes wait until everything has been checked. Those that cannot wait first keep a copy of what they replace."""

    def __init__(self, root: Module, recurse: bool = True) -> None:
        self._modules = list(root.modules()) if recurse else [root]
        # Each with the slots that adopt the source, or None to copy it.
        self._waiting: list[tuple[Slot, Tensor, list[Slot] | None]] = []
        self._undo: list[Callable[[], object]] = []
        self._kept: set[int] = set()
        # For each group of tied slots, the first key that was given and its tensor.
        self._first: dict[int, tuple[str, Tensor]] = {}

    @cached_property
    def _ties(self) -> dict[tuple[int, str], list[Slot]]:
        """For each slot whose tensor is held more than once, all the slots that hold it."""
        holders = defaultdict(list)
        for module in self._modules:
            for name, tensor in (*module._parameters.items(), *module._buffers.items()):
                if tensor is not None:
                    holders[id(tensor)].append(Slot(module, name))
        return {(id(slot.module), slot.name): slots for slots in holders.values() if len(slots) > 1 for slot in slots}

    def add(self, slot: Slot, key: str, source: Tensor, assign: bool) -> None:
        tied = self._ties.get((id(slot.module), slot.name), [slot])
        first_key, first = self._first.setdefault(id(tied), (key, source)) if len(tied) > 1 else (key, source)
        if first_key != key:
            if not _have_same_values(first, source):
                outcome = "they are no longer tied" if assign else "both get those of the second"
                message = f'load_state_dict: "{first_key}" and "{key}" are tied but have different values; {outcome}'
                warnings.warn(message, stacklevel=2)
                tied = [slot]
            elif assign:
                return
        self._waiting.append((slot, source, tied if assign else None))

    def flush(self, is_last: bool = False) -> None:
        """Carry out the waiting writes. Only after the last can nothing else fail, so that no copies are needed."""
        waiting, self._waiting = self._waiting, []
        is_safe = is_last and all(not adopters and _cannot_fail(slot.tensor, x) for slot, x, adopters in waiting)
        for slot, source, adopters in waiting:
            if adopters:
                self._adopt(adopters, source)
                continue
            if not is_safe:
                self._keep_values(slot.tensor)
            with rtensor.no_grad():
                slot.tensor.copy_(source)

    def _adopt(self, slots: list[Slot], source: Tensor) -> None:
        if any(slot.is_parameter for slot in slots):
            source = source if isinstance(source, Parameter) else Parameter(source, requires_grad=False)
            source.requires_grad_(slots[0].tensor.requires_grad and not source._bits)
        for slot in slots:
            self._keep_members(slot.module)
            if slot.is_parameter:
                setattr(slot.module, slot.name, source)
            else:
                slot.module._buffers[slot.name] = source

    def _is_new(self, item: object) -> bool:
        is_new = id(item) not in self._kept
        self._kept.add(id(item))
        return is_new

    def _keep_members(self, module: Module) -> None:
        if self._is_new(module):
            registries: list[dict[str, Any]] = [module._parameters, module._buffers]
            saved = [dict(registry) for registry in registries]

            def restore() -> None:
                for registry, members in zip(registries, saved, strict=True):
                    registry.clear()
                    registry.update(members)

            self._undo.append(restore)

    def _keep_values(self, tensor: Tensor) -> None:
        if not self._is_new(tensor):
            return
        if is_lazy(tensor):
            cls, empty = type(tensor), rtensor.empty(0, device=tensor.device, dtype=tensor.dtype)

            def restore() -> None:
                tensor.data, tensor.__class__ = empty, cls

        else:
            # Off the GPU, which the model may fill.
            saved = tensor.detach().cpu() if tensor.is_cuda else tensor.detach().clone()
            device = tensor.device

            def restore() -> None:
                if (tensor.shape, tensor.dtype) != (saved.shape, saved.dtype):
                    tensor.data = saved.to(device)
                else:
                    with suppress(RuntimeError), rtensor.no_grad():  # what refuses this write has had no other
                        tensor.copy_(saved)

        self._undo.append(restore)

    def keep(self, module: Module) -> None:
        """Prepare for the user's code, which expects to see the writes so far and may make its own to `module`."""
        self.flush()
        self._keep_members(module)
        for tensor in (*module._parameters.values(), *module._buffers.values()):
            if tensor is not None:
                self._keep_values(tensor)

    def keep_extra_state(self, module: Module) -> None:
        with suppress(Exception):  # a module may have no extra state to give until it has been loaded
            saved = copy.deepcopy(module.get_extra_state())
            self._undo.append(lambda: module.set_extra_state(saved))

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()
