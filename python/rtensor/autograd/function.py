"""Operations whose backward step the user writes."""

import inspect
from _thread import get_ident
from collections.abc import Callable
from functools import wraps
from typing import Any

import rtensor
from rtensor import _C
from rtensor._C import Tensor
from rtensor._ops import zeros, zeros_like
from rtensor.autograd._running import apply_rule, innermost_level, this_thread

__all__ = ["Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]


_Saved = tuple[Tensor | None, ...]


def _tensor_or_none(value: object) -> Tensor | None:
    return value if isinstance(value, Tensor) else None


def _checked_saved(operation: str, tensors: _Saved) -> _Saved:
    for tensor in tensors:
        if not (tensor is None or isinstance(tensor, Tensor)):
            raise TypeError(f"{operation}: expected tensors or None, got {type(tensor).__name__}")
    return tensors


class FunctionCtx:
    """What `forward` hands on to `backward`. Any attribute may be set on it; tensors go through `save_for_backward`."""

    def __init__(self, function: "type[Function]", args: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in args)
        self._function = function
        self._name = f"{function.__name__}Backward"
        self._takes_tensor = [isinstance(arg, Tensor) for arg in args]
        self._to_save: _Saved = ()
        self._for_forward: _Saved = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._non_differentiable: tuple[Tensor, ...] = ()
        self._materialize = True
        # By thread, since several passes may run one node at the same time.
        self._unpacked: dict[int, _Saved] = {}

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which fails if they have been changed in place meanwhile."""
        self._to_save = _checked_saved("save_for_backward", tensors)

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`, which finds them in `saved_tensors`."""
        self._for_forward = _checked_saved("save_for_forward", tensors)

    def mark_dirty(self, *args: Tensor) -> None:
        """Declare the inputs that `forward` changed in place. It must return them."""
        self._dirty = args

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Declare the outputs that have no gradient."""
        self._non_differentiable = args

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` and `jvp` get zeros, or None, for a tensor that has no gradient or tangent."""
        self._materialize = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given, or inside `jvp` what `save_for_forward` was."""
        if get_ident() not in self._unpacked:
            raise RuntimeError("saved_tensors: expected to be read inside backward, got a read outside it")
        return self._unpacked[get_ident()]

    saved_variables = saved_tensors

    def _record(self, args: tuple[Any, ...], outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        # The graph takes over every tensor, so that this object makes no cycle with the outputs.
        saved, dirty, non_differentiable = self._to_save, self._dirty, self._non_differentiable
        self._to_save = self._dirty = self._non_differentiable = ()
        self._is_saved = [tensor is not None for tensor in saved]
        tensors = [_tensor_or_none(output) for output in outputs]
        self._output_types = [None if out is None else (out.shape, out.dtype, out.device) for out in tensors]
        present = [tensor for tensor in saved if tensor is not None]
        inputs = [_tensor_or_none(arg) for arg in args]
        self._being_recorded = inputs, tensors, dirty, non_differentiable
        try:
            recorded = _C._record_function(self, inputs, tensors, present, dirty, non_differentiable)
        finally:
            del self._being_recorded
            self._for_forward = ()
        return tuple(output if tensor is None else tensor for output, tensor in zip(outputs, recorded, strict=True))

    def _run_jvp(self, tangents: _Saved) -> list[Tensor | None]:
        """The engine calls this while it records the call."""
        inputs, outputs, dirty, non_differentiable = self._being_recorded

        def given(tangent: Tensor | None, input: Tensor | None) -> Tensor | None:
            if tangent is None:
                return zeros_like(input) if input is not None and self._materialize else None
            # The rule changes the tangent of a dirty input in place, and other tensors may share that.
            return tangent.clone() if any(input is written for written in dirty) else tangent

        self._unpacked[get_ident()] = self._for_forward
        try:
            returned = self._function.jvp(self, *map(given, tangents, inputs))
        finally:
            del self._unpacked[get_ident()]
        found, name = returned if isinstance(returned, tuple) else (returned,), f"{self._function.__name__}.jvp"
        if len(found) != len(outputs):
            raise RuntimeError(f"{name}: expected a tangent for each of {len(outputs)} outputs, got {len(found)}")

        def checked(tangent: Any, output: Tensor | None) -> Tensor | None:
            if tangent is None or output is None or any(output is marked for marked in non_differentiable):
                return None
            if not (isinstance(tangent, Tensor) and tangent.shape == output.shape):
                got = f"one of shape {list(tangent.shape)}" if isinstance(tangent, Tensor) else type(tangent).__name__
                raise RuntimeError(f"{name}: expected a Tensor of shape {list(output.shape)} as a tangent, got {got}")
            return tangent.to(output)

        return list(map(checked, found, outputs))

    def _run_backward(self, saved: tuple[Tensor, ...], grads: _Saved) -> _Saved:
        """The engine calls this."""
        if self._materialize:
            grads = tuple(
                zeros(like[0], dtype=like[1], device=like[2]) if grad is None and like is not None else grad
                for grad, like in zip(grads, self._output_types, strict=True)
            )
        present = iter(saved)
        self._unpacked[get_ident()] = tuple(next(present) if is_saved else None for is_saved in self._is_saved)
        rule = self._function.vjp if self._function.backward is Function.backward else self._function.backward
        try:
            returned = rule(self, *grads)
        finally:
            self._unpacked.pop(get_ident(), None)
        return self._checked(returned if isinstance(returned, tuple) else (returned,))

    def _checked(self, grads: tuple[Any, ...]) -> _Saved:
        count = len(self._takes_tensor)
        if len(grads) < count or any(extra is not None for extra in grads[count:]):
            raise RuntimeError(f"{self._name}: expected a gradient for each of {count} inputs, got {len(grads)}")
        for position, (grad, takes_tensor) in enumerate(zip(grads, self._takes_tensor, strict=False)):
            if grad is not None and not takes_tensor:
                raise RuntimeError(f"{self._name}: expected None for input {position}, which is no tensor, got a value")
            if not (grad is None or isinstance(grad, Tensor)):
                got = type(grad).__name__
                raise TypeError(f"{self._name}: expected a Tensor or None for input {position}, got {got}")
        return grads[:count]


class Function:
    """Subclass this with static methods `forward(ctx, *args)` and `backward(ctx, *grads)`, and call `apply`.

    With a static `setup_context(ctx, inputs, output)`, `forward` takes no context. For the transforms of `func` it may
    also have `jvp` and `vmap`.
    """

    # Without a `vmap`, the methods run on batched tensors as they are, whatever this says.
    generate_vmap_rule = False

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Nothing in here is recorded."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Save what `backward` needs, for a `forward` that takes no context."""
        raise NotImplementedError("this Function does not define setup_context")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """From a gradient for each output, one for each input."""
        raise NotImplementedError("a Function must define backward to be differentiated")

    @staticmethod
    def vjp(ctx: Any, *grad_outputs: Any) -> Any:
        """Another name for `backward`. A subclass defines one of the two."""
        raise NotImplementedError("a Function must define backward to be differentiated")

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """From a tangent for each input, one for each output."""
        raise NotImplementedError(f"jvp: expected {ctx._function.__name__} to define jvp for forward mode, got none")

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[Any, Any]:
        """The outputs of a whole batch and their batch dimensions, for a `forward` that cannot take batched tensors."""
        raise NotImplementedError("this Function does not define vmap")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record `backward` as its gradient."""
        has_setup = cls.setup_context is not Function.setup_context
        if has_setup:
            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            raise TypeError(f"{cls.__name__}.apply: expected positional arguments, got the keyword {min(kwargs)!r}")
        level = None
        if cls.vmap is not Function.vmap:
            level, is_differentiated = innermost_level(args)
            if level and not has_setup:
                raise RuntimeError(f"{cls.__name__}: expected setup_context beside vmap, got none")
            if level and not is_differentiated:
                return apply_rule(cls, level, args)
        is_dual = this_thread.transforms and any(isinstance(arg, Tensor) and _C._has_tangent(arg) for arg in args)
        ctx = FunctionCtx(cls, args)
        is_recorded = is_dual or (_C.is_grad_enabled() and any(ctx.needs_input_grad))
        reverse, forward = _C._set_grad_enabled(False), _C._set_forward_levels(0)
        try:
            if has_setup:
                output = apply_rule(cls, level, args) if level else cls.forward(*args)
                cls.setup_context(ctx, args, output)
            else:
                output = cls.forward(ctx, *args)
        finally:
            _C._set_grad_enabled(reverse)
            _C._set_forward_levels(forward)
        if not is_recorded:
            return output
        return ctx._record(args, output) if isinstance(output, tuple) else ctx._record(args, (output,))[0]


class InplaceFunction(Function):
    """An older base for a `Function` that may write to its input, and then calls `ctx.mark_dirty`."""


class _Undifferentiable(Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Any], *sources: Any) -> Any:
        return compute()

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError(
            "backward: expected a function that can be differentiated twice, got a once_differentiable one"
        )


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that is not recorded, so that differentiating its result raises."""

    @wraps(fn)
    def backward(ctx: Any, *grads: Any) -> Any:
        sources = (*grads, *ctx.saved_tensors) if rtensor.is_grad_enabled() else ()
        return _Undifferentiable.apply(lambda: fn(ctx, *grads), *sources)

    return backward
