"""Counting the floating-point operations of products, convolutions and attention."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from typing import Any, Self

import rtensor
from rtensor import _C, nn
from rtensor.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

__all__ = ["FlopCounterMode"]

_KINDS = ("mm", "convolution", "scaled_dot_product_attention")


class FlopCounterMode:
    """Counts what this thread computes within a block, on `meta` too. A multiplication and an addition are two.

    The total includes backward passes; a module's count is of its forward passes.

    Args:
        mods: Has no effect: modules are found as they are called.
        depth: How many levels of modules the table shows.
        display: Whether to print the table at the end of the block.
        custom_mapping: Must be empty, since kernels are counted and not operators.
    """

    def __init__(
        self, mods: object = None, depth: int = 2, display: bool = True, custom_mapping: dict[Any, Any] | None = None
    ) -> None:
        if custom_mapping:
            raise NotImplementedError(f"FlopCounterMode: expected no custom_mapping, got {len(custom_mapping)} entries")
        self.depth, self.display = depth, display
        self.flop_counts: dict[str, Counter[Any]] = defaultdict(Counter)
        self._thread: int | None = None
        self._reading = (0, 0, 0)

    def _charge(self) -> None:
        """Adds the work since the last call to each module that is running."""
        if threading.get_ident() != self._thread:
            return
        before, self._reading = self._reading, _C._flops()
        for kind, old, new in zip(_KINDS, before, self._reading, strict=True):
            for name in set(self._running) if new != old else ():
                self.flop_counts[name][getattr(rtensor.ops.aten, kind)] += new - old

    def _enter_module(self, module: nn.Module, args: object) -> None:
        if threading.get_ident() == self._thread:
            self._charge()
            if module not in self._names:
                for name, member in module.named_modules(prefix=type(module).__name__):
                    self._names.setdefault(member, name)
            self._running.append(self._names[module])

    def _leave_module(self, module: nn.Module, args: object, result: object) -> None:
        if threading.get_ident() == self._thread and len(self._running) > 1:
            self._charge()
            self._running.pop()

    def __enter__(self) -> Self:
        self.flop_counts.clear()
        self._names: dict[nn.Module, str] = {}
        self._running, self._thread = ["Global"], threading.get_ident()
        self._reading = _C._flops()
        self._hooks = [
            register_module_forward_pre_hook(self._enter_module),
            register_module_forward_hook(self._leave_module, always_call=True),
        ]
        return self

    def __exit__(self, *exception: object) -> None:
        for hook in self._hooks:
            hook.remove()
        self._charge()
        self._names.clear()
        self._thread = None
        if self.display:
            print(self.get_table())

    def get_total_flops(self) -> int:
        """The count of the whole block, so far."""
        self._charge()
        return sum(self.flop_counts.get("Global", {}).values())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """For "Global" and each module's dotted name, the count of each kind of kernel."""
        self._charge()
        return {name: dict(counts) for name, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """A line for the whole block, and for each module down to `depth`."""
        depth, whole = self.depth if depth is None else depth, self.get_total_flops()
        names = sorted((name for name in self.flop_counts if name.count(".") < depth), key=lambda n: (n != "Global", n))
        width = max(map(len, ["Module", *names]))
        totals = {name: self.flop_counts[name].total() for name in names}
        rows = [f"{name:<{width}} {total:>20,} {total / whole:>8.2%}" for name, total in totals.items()]
        return "\n".join([f"{'Module':<{width}} {'FLOP':>20} {'% Total':>8}", *rows])
