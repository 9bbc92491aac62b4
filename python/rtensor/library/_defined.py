"""Running an operator that a program has defined."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import rtensor
from rtensor import _C, Tensor
from rtensor.amp.autocast_mode import _cast
from rtensor.autograd import Function
from rtensor.autograd._running import apply_rule, innermost_level
from rtensor.library._operators import OpOverload
from rtensor.library._schema import Schema
from rtensor.utils._pytree import TreeSpec, tree_flatten, tree_leaves

Kernel = Callable[..., Any]
_Call = tuple[tuple[Any, ...], dict[str, Any]]
_ANY_DEVICE = "CompositeExplicitAutograd", "CompositeImplicitAutograd"
_BACKENDS = {"cpu": "CPU", "cuda": "CUDA", "meta": "Meta"}


def key_of(device_type: str) -> str:
    """The dispatch key of a type of device."""
    if device_type == "default":
        return _ANY_DEVICE[0]
    return rtensor.device(device_type).type.upper().replace("META", "Meta")


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class Defined(OpOverload):
    """`registered` holds a stack for each dispatch key, and for "backward" and "Autocast" with a device's key.

    Autograd does not look into the kernels of an opaque operator, so their results may not share memory with anything.
    """

    def __init__(self, schema: Schema, tags: Any, is_opaque: bool) -> None:
        super().__init__(*schema.name.split("::"), schema.overload_name)  # type: ignore[call-arg]
        self._schema, self.tags, self.is_opaque = schema, list(tags or ()), is_opaque
        self.registered: dict[str, list[Any]] = {}

    def _find(self, *keys: str) -> Any:
        return next((self.registered[key][-1] for key in keys if self.registered.get(key)), None)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_exact: bool) -> _Call:
        return self._schema.bind(args, kwargs)

    def _run(self, bound: _Call) -> Any:
        tensors = _tensors(bound)
        devices = {tensor.device.type for tensor in tensors} or {
            each.type for each in tree_leaves(bound) if isinstance(each, rtensor.device)
        }
        device = max(devices, key=list(_BACKENDS).index, default="cpu")
        backend = _BACKENDS[device]
        if rtensor.is_autocast_enabled(device) and (lowering := self._find(f"Autocast{backend}")):
            with rtensor.autocast(device, enabled=False):
                if isinstance(lowering, rtensor.dtype):
                    return self._run(_cast(bound, device, lowering))
                return lowering(*bound[0], **bound[1])
        recorder = self._find(f"Autograd{backend}", "Autograd")
        is_recorded = rtensor.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        is_recorded = is_recorded or any(map(_C._has_tangent, tensors))
        if recorder and (is_recorded or not self._find(backend, *_ANY_DEVICE)):
            return self._schema.results(recorder(*bound[0], **bound[1]))
        if is_recorded and (self.is_opaque or self._find("backward")):
            return self._record(backend, bound)
        with rtensor.set_grad_enabled(rtensor.is_grad_enabled() and not self.is_opaque):
            return self._compute(backend, bound)

    def _written(self, bound: _Call) -> list[Tensor]:
        pairs = zip(self._schema.arguments, (*bound[0], *bound[1].values()), strict=True)
        return _tensors([value for argument, value in pairs if argument.is_write])

    def _compute(self, backend: str, bound: _Call) -> Any:
        if (rule := self._find("FuncTorchBatched")) and (level := innermost_level(bound[0])[0]):
            return apply_rule(SimpleNamespace(vmap=partial(rule, **bound[1]), __name__=self.name()), level, bound[0])
        kernel = self._find(backend) if backend == "Meta" and self.is_opaque else self._find(backend, *_ANY_DEVICE)
        if kernel is None:
            if backend == "Meta" and not self._schema.returns:
                return None
            advice = "register_fake" if backend == "Meta" else "register_kernel"
            raise NotImplementedError(f"{self.name()}: expected a kernel for {backend}, got none; use {advice}")
        if not self.is_opaque:
            return self._schema.results(kernel(*bound[0], **bound[1]))
        rtensor.autograd.graph.increment_version(self._written(bound))  # the kernel may write through NumPy
        result = self._schema.results(kernel(*bound[0], **bound[1]))
        seen = set(map(_memory, _tensors(bound)))
        for output in _tensors(result):
            if _memory(output) in seen:
                raise RuntimeError(
                    f"{self.name()}: expected results with memory of their own, got one that shares an argument's or "
                    "another result's; return a clone"
                )
            seen.add(_memory(output))
        return result

    def _record(self, backend: str, bound: _Call) -> Any:
        if any(tensor.requires_grad for tensor in self._written(bound)):
            raise RuntimeError(
                f"{self.name()}: expected to write only to tensors that do not require grad, got one that does; call "
                "it under no_grad"
            )
        leaves, layout = tree_flatten(bound)
        call = _RecordedCall(self, backend, layout)
        outputs = _Recorded.apply(call, *leaves)
        return call.results.unflatten(outputs)


def _memory(tensor: Tensor) -> int:
    has_memory = tensor.layout is rtensor.strided and tensor.numel() and not tensor.is_meta
    if not has_memory:
        return id(tensor)
    return tensor.untyped_storage()._cdata if _C._is_batched(tensor) else tensor.untyped_storage()._address()


class _RecordedCall:
    results: TreeSpec
    backward: Kernel | None
    setup_context: Kernel | None

    def __init__(self, operator: Defined, backend: str, arguments: TreeSpec) -> None:
        self.operator, self.backend, self.arguments = operator, backend, arguments
        self.backward, self.setup_context = operator._find("backward") or (None, None)


class _Recorded(Function):
    """Takes and gives flat tuples, where the operator and its gradient may have lists."""

    @staticmethod
    def forward(ctx: Any, call: _RecordedCall, *leaves: Any) -> tuple[Any, ...]:
        args, kwargs = bound = call.arguments.unflatten(leaves)
        ctx._call, ctx._name = call, f"{call.operator._opname}Backward"
        ctx.needs_input_grad = call.arguments.unflatten(ctx.needs_input_grad[1:])[0]
        result = call.operator._compute(call.backend, bound)
        if call.setup_context is not None:
            if kwargs:
                call.setup_context(ctx=ctx, inputs=args, keyword_only_inputs=kwargs, output=result)
            else:
                call.setup_context(ctx, args, result)
        outputs, call.results = tree_flatten(result)
        return tuple(outputs)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        name = ctx._call.operator.name()
        raise NotImplementedError(f"{name}: expected no tangent, got one; call it from a Function that defines jvp")

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        call: _RecordedCall = ctx._call
        name = call.operator.name()
        if call.backward is None:
            raise RuntimeError(f"{name}: expected a gradient formula, got none; use register_autograd")
        nested = call.results.unflatten(grads)
        returned = call.backward(ctx, *(nested if isinstance(nested, tuple) else [nested]))
        returned = returned if isinstance(returned, tuple) else (returned,)
        (positional, keywords), flat = call.arguments.children(), list[Any]([None])
        needs = ctx.needs_input_grad
        # Trailing arguments that need no gradient, such as those left at their defaults, may be left out.
        if len(returned) > len(needs) or any(tree_leaves(needs[len(returned) :])):
            raise RuntimeError(f"{name}: expected a gradient for each of {len(needs)} inputs, got {len(returned)}")
        for position, layout in enumerate(positional.children()):
            grad = returned[position] if position < len(returned) else None
            items = [None] * layout.num_leaves if grad is None else tree_leaves(grad)
            if len(items) != layout.num_leaves:
                raise RuntimeError(
                    f"{name}: expected {layout.num_leaves} gradients for input {position}, got {len(items)}"
                )
            flat += items
        return (*flat, *[None] * keywords.num_leaves)
