"""A call whose graph drops its saved tensors, and gets them back by running the call again."""

from __future__ import annotations

import copy
import itertools
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import rtensor
from rtensor import _C, Tensor, _host
from rtensor._journal import Journal
from rtensor.utils._containers import map_leaves, rebuilt

Context = AbstractContextManager[Any]
_Unpack = Callable[[], Tensor]
_Pack = Callable[[Tensor, Tensor | None], _Unpack]

_ADVICE = "it must not depend on anything that changes before the backward pass, nor on a generator of its own"


@contextmanager
def _packing(hook: _Pack | None) -> Iterator[_Pack | None]:
    outer = _C._set_pack_hook(hook)
    try:
        yield outer
    finally:
        _C._set_pack_hook(outer)


class _Settings:
    """This thread's autocast and modes and, on request, where the generators of the CPU and the GPUs in use are."""

    def __init__(self, with_generators: bool) -> None:
        gpus = (_C._cuda_generator("checkpoint", gpu.index) for gpu in _C._Gpu.opened())
        generators = (_C.default_generator, *gpus) if with_generators else ()
        self._states = [(generator, generator.get_state()) for generator in generators]
        self._autocast = _C._autocast_dtypes()
        self._overrides = _C._torch_function_state()

    def restore(self) -> None:
        _C._set_autocast_dtypes(*self._autocast)
        _C._set_torch_function_state(self._overrides)
        for generator, state in self._states:
            generator.set_state(state)


class _Argument:
    """A tensor that was passed, without its history: that may come to lead to the segment, and make a cycle."""

    def __init__(self, tensor: Tensor, pack: _Pack | None) -> None:
        self.original, self.kind, self.attributes = weakref.ref(tensor), type(tensor), dict(vars(tensor))
        self.version, self.requires_grad, alias = tensor._version, tensor.requires_grad, tensor.detach()
        self.alias, self.unpack = weakref.ref(alias), pack(alias, None) if pack else lambda: alias
        self.is_written = False

    def restored(self) -> Tensor:
        original = self.original()
        values = self.unpack() if original is None else original
        if (original is not None or values is self.alias()) and values._version != self.version:
            raise RuntimeError(
                f"checkpoint: expected an argument of shape {list(values.shape)} to keep its values until the backward "
                "pass, got one that has been modified by an inplace operation"
            )
        if original is not None:
            return original
        tensor = Tensor._make_subclass(self.kind, values, self.requires_grad)
        tensor = tensor.clone() if self.is_written and self.requires_grad else tensor  # a leaf cannot be written
        vars(tensor).update(self.attributes)
        return tensor


def _copied(function: Callable[[Any], Any], tree: Any) -> Any:
    """`map_leaves`, but with new lists and dicts throughout, since the caller or the function may change those."""
    if type(tree) not in (list, tuple, dict):
        mapped = map_leaves(function, tree)
        return copy.copy(tree) if mapped is tree and isinstance(tree, list | dict) else mapped
    return rebuilt(tree, [_copied(function, item) for item in (tree.values() if isinstance(tree, dict) else tree)])


def _without_history(value: object) -> object:
    return value.detach().requires_grad_() if isinstance(value, Tensor) and not value.is_leaf else value


class _Slot:
    """What a node keeps in place of one saved tensor."""

    __slots__ = ("__weakref__", "checksum", "kept", "kind", "recomputed", "segment")

    def __init__(self, tensor: Tensor) -> None:
        self.kept: _Unpack | None = lambda: tensor
        self.kind = tensor.dtype, tensor.shape, tensor.device
        self.checksum: Tensor | None = None
        self.recomputed: Tensor | None = None
        self.segment: Segment

    def __call__(self) -> Tensor:
        if self.kept:
            return self.kept()
        # Taken, so that memory is given back node by node.
        tensor, self.recomputed = self.recomputed, None
        return self.segment.recompute(self) if tensor is None else tensor


class Segment:
    def __init__(self, function: Callable[..., Any], preserve_rng_state: bool, check_values: bool, context: Context):
        self._function, self._check_values, self._context = function, check_values, context
        self._preserve_rng_state = preserve_rng_state
        self._settings = _Settings(preserve_rng_state)
        # The slots that have dropped their tensors, by their place among all that the call saves.
        self._slots: weakref.WeakValueDictionary[int, _Slot] = weakref.WeakValueDictionary()

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        saved: list[tuple[weakref.ref[_Slot], Tensor, int]] = []
        arguments: dict[int, tuple[Tensor, _Argument]] = {}

        def pack(tensor: Tensor, _leaf: Tensor | None) -> _Slot:
            saved.append((weakref.ref(slot := _Slot(tensor)), tensor, tensor._version))
            return slot

        def held(leaf: object) -> object:
            if isinstance(leaf, Tensor) and id(leaf) not in arguments:
                arguments[id(leaf)] = leaf, _Argument(leaf, outer)
            return arguments[id(leaf)][1] if isinstance(leaf, Tensor) else leaf

        with _packing(pack) as outer:
            self._arguments = _copied(held, (args, kwargs))
            with Journal() as self._journal:
                result = self._function(*args, **kwargs)
        for key, (table, name, value) in self._journal.attributes.items():
            self._journal.attributes[key] = table, name, map_leaves(_without_history, value)
        for tensor, argument in arguments.values():
            argument.is_written = tensor._version != argument.version
        passed = {_address(tensor) for tensor, _ in arguments.values()} if outer else set()
        for place, (reference, tensor, version) in enumerate(saved):
            slot = reference()
            if tensor._version != version or _address(tensor) is None:
                continue  # kept as it is, so that the node sees the write
            if outer and _address(tensor) in passed:
                kept = outer(tensor, None)  # whether or not the slot is alive, since an outer segment counts its calls
                if slot:
                    slot.kept = kept
            elif slot and self._journal.tensors.is_new(tensor):
                slot.checksum = _C._checksum(tensor) if self._check_values else None
                slot.kept, slot.segment, self._slots[place] = None, self, slot
        return result

    def recompute(self, wanted: _Slot) -> Tensor:
        """Fill every slot again, and give the tensor of one."""
        found = self._replay()
        pairs = [(slot, found.get(place)) for place, slot in self._slots.items()]
        checks: list[Tensor] = []
        for slot, tensor in pairs:
            if tensor is None or (tensor.dtype, tensor.shape, tensor.device) != slot.kind:
                got = "nothing" if tensor is None else f"a {tensor.dtype} one of shape {list(tensor.shape)}"
                raise RuntimeError(
                    f"checkpoint: expected the second run of the function to save a {slot.kind[0]} tensor of shape "
                    f"{list(slot.kind[1])} as the first did, got {got}; {_ADVICE}"
                )
            if slot.checksum is not None:
                checks.append(_C._checksum(tensor) == slot.checksum)
        if _host.is_any_violated(checks):
            raise RuntimeError(
                f"checkpoint: expected the second run of the function to compute the same values, got others; {_ADVICE}"
            )
        for slot, tensor in pairs:
            slot.recomputed = None if slot is wanted else tensor
        return next(tensor for slot, tensor in pairs if slot is wanted and tensor is not None)

    def _replay(self) -> dict[int, Tensor]:
        """Run the call from the state that it first met, and leave the present state as it is."""
        found: dict[int, Tensor] = {}
        restored: dict[_Argument, Tensor] = {}
        places = itertools.count()

        def pack(tensor: Tensor, _leaf: Tensor | None) -> _Unpack:
            if (place := next(places)) in self._slots:
                found[place] = tensor
            return lambda: tensor

        def given(leaf: object) -> object:
            if isinstance(leaf, _Argument) and leaf not in restored:
                restored[leaf] = leaf.restored()
            return restored[leaf] if isinstance(leaf, _Argument) else leaf

        with ExitStack() as stack:
            stack.callback(_Settings(self._preserve_rng_state).restore)
            journal = Journal(is_replay=True)
            stack.callback(journal.undo)
            stack.enter_context(journal)
            self._journal.undo()
            with rtensor.enable_grad():
                args, kwargs = _copied(given, self._arguments)
                self._settings.restore()
                with _packing(pack), self._context:
                    self._function(*args, **kwargs)
        return found


def _address(tensor: Tensor) -> int | None:
    """Tells apart the storages of plain tensors."""
    is_plain = tensor.layout == rtensor.strided and not tensor.is_quantized
    if not is_plain:
        return None
    storage = tensor.untyped_storage()
    return storage._cdata if tensor.is_meta else storage._address()
