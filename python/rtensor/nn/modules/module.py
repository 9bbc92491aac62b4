"""The base class of layers and models."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import rtensor
from rtensor import Tensor, _migration
from rtensor._journal import note_assignment
from rtensor.nn.modules import _backward_hooks, _hooks, _members, _state
from rtensor.nn.modules._arguments import Device
from rtensor.nn.modules._conversion import Conversion, _parse_to
from rtensor.nn.modules._global_hooks import (
    ON_CALL,
    register_module_backward_hook,
    register_module_buffer_registration_hook,
    register_module_forward_hook,
    register_module_forward_pre_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
    register_module_module_registration_hook,
    register_module_parameter_registration_hook,
    registered,
)
from rtensor.nn.modules._global_hooks import _global_backward_hooks as _global_backward_hooks
from rtensor.nn.modules._global_hooks import _global_backward_pre_hooks as _global_backward_pre_hooks
from rtensor.nn.modules._global_hooks import _global_buffer_registration_hooks as _global_buffer_registration_hooks
from rtensor.nn.modules._global_hooks import _global_forward_hooks as _global_forward_hooks
from rtensor.nn.modules._global_hooks import _global_forward_hooks_always_called as _global_forward_hooks_always_called
from rtensor.nn.modules._global_hooks import _global_forward_hooks_with_kwargs as _global_forward_hooks_with_kwargs
from rtensor.nn.modules._global_hooks import _global_forward_pre_hooks as _global_forward_pre_hooks
from rtensor.nn.modules._global_hooks import _global_module_registration_hooks as _global_module_registration_hooks
from rtensor.nn.modules._global_hooks import (
    _global_parameter_registration_hooks as _global_parameter_registration_hooks,
)
from rtensor.nn.modules._hooks import Hookable, _WrappedHook, call_with_hooks
from rtensor.nn.modules._state import _IncompatibleKeys
from rtensor.nn.parameter import Buffer, Parameter, is_lazy

__all__ = [
    "Module",
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]

_M = TypeVar("_M", bound="Module")
_EXTRA_STATE_KEY_SUFFIX = _state.EXTRA_STATE


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _addindent(text: str, spaces: int) -> str:
    """Indents all lines but the first. Libraries use it in a `__repr__` of their own."""
    return text.replace("\n", "\n" + " " * spaces)


def _fresh_state() -> dict[str, Any]:
    """The attributes that every module has."""
    state: dict[str, Any] = {name: OrderedDict() for name in _hooks.TABLES}
    state.update(_parameters={}, _buffers={}, _modules={}, _non_persistent_buffers_set=set())
    return {"training": True, **state, "_is_full_backward_hook": None}


class Module(Hookable):
    """A layer or a model. Subclasses call `super().__init__()`, assign their parts and define `forward`.

    A `Parameter` or a `Module` that is assigned as an attribute is registered, in order of assignment.
    """

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]
    # Goes into a state dict's `_metadata`, so that `_load_from_state_dict` can tell an older checkpoint.
    _version: int = 1
    # Libraries annotate their `state_dict` with this.
    T_destination = TypeVar("T_destination", bound=dict[str, Any])
    # What `extra_repr` shows, with attributes in braces.
    _repr_format = ""
    # The containers that a shallow copy must not share, or changing the copy would change the original.
    _unshared: tuple[str, ...] = (*_members.KINDS, "_non_persistent_buffers_set", *_hooks.TABLES, _hooks.IN_PLACE)

    def __init__(self) -> None:
        self.__dict__.update(_fresh_state())

    if TYPE_CHECKING:
        # An attribute rather than a method, so that a subclass may give it any signature.
        forward: Callable[..., Any]

    else:

        def forward(self, *args, **kwargs):
            """Compute the output. Call the module itself rather than this method."""
            raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        state = self.__dict__  # quicker than four attributes, in a class that has `__getattr__`
        try:
            has_hooks = (
                state["_forward_hooks"]
                or state["_forward_pre_hooks"]
                or state["_backward_hooks"]
                or state["_backward_pre_hooks"]
            )
        except KeyError:
            raise AttributeError(f"cannot call {type(self).__name__} before Module.__init__() call") from None
        if "_is_compiled" in state:
            return rtensor._C._call_queued(True, call_with_hooks, (self, args, kwargs), {})
        if has_hooks or ON_CALL:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs) if kwargs else self.forward(*args)

    _call_impl = __call__

    def compile(self, **options: Any) -> None:
        """Run this module's later calls under [`compile`](../compile.md), whose options it takes."""
        if getattr(rtensor.compile(Module(), **options), "_queues", False):
            self.__dict__["_is_compiled"] = True

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        if "_parameters" in state and name in (members := state["_parameters"]):
            return members[name]
        if "_buffers" in state and name in (members := state["_buffers"]):
            return members[name]
        if "_modules" in state and name in (members := state["_modules"]):
            return members[name]
        if isinstance(getattr(type(self), name, None), property):
            return object.__getattribute__(self, name)  # Python has dropped the property's own error, which says more
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        registry = _members.registry_of(self, name)
        if isinstance(value, Parameter) or registry == "_parameters":
            _members.make_room(self, "_parameters", name, value, Parameter)
            self.register_parameter(name, value)
        elif isinstance(value, Module) or registry == "_modules":
            _members.make_room(self, "_modules", name, value, Module)
            self._modules[name] = registered(_global_module_registration_hooks, self, name, value)
        elif isinstance(value, Buffer) or registry == "_buffers":
            _members.make_room(self, "_buffers", name, value, Tensor)
            persistent = value.persistent if isinstance(value, Buffer) else name not in self._non_persistent_buffers_set
            self.register_buffer(name, value, persistent)
        else:
            note_assignment(self.__dict__, name)
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if registry := _members.registry_of(self, name):
            _members.unregister(self, registry, name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        members = (name for registry in _members.KINDS for name in self.__dict__.get(registry, ()))
        return [*{*super().__dir__(), *(name for name in members if not name[0].isdigit())}]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _migration.upgrade_after_setstate(cls)
        if len(cls.__bases__) > 1:
            _members.uncover(cls)

    def _derived_state(self) -> dict[str, Any]:
        """The attributes that PyTorch's layer has beyond ours, which it needs in a pickle."""
        return {}

    def __reduce_ex__(self, protocol: Any) -> Any:
        match reduced := super().__reduce_ex__(protocol):
            case (build, arguments, dict() as state, *rest) if derived := self._derived_state():
                return build, arguments, state | derived, *rest
        return reduced

    def __getstate__(self) -> Any:
        whole: Any = super().__getstate__()
        state = dict(self.__dict__)
        state.pop(_backward_hooks.PENDING, None)
        for hook in _hooks.weight_hooks(self):
            # A graph cannot be copied, and the copy's first call computes the weight anyway.
            if isinstance(weight := state.get(hook.name), Tensor):
                state[hook.name] = weight.detach()
        return (state, whole[1]) if isinstance(whole, tuple) else state

    def __setstate__(self, state: Any) -> None:
        state, slots = state if isinstance(state, tuple) else (state, {})
        self.__dict__.update(state)
        _migration.upgrade_module(self)
        self.__dict__.update(_fresh_state() | self.__dict__)
        for name, value in slots.items():
            object.__setattr__(self, name, value)

    def __copy__(self) -> Self:
        """Another module with the same members and hooks. Adding, replacing or removing one affects only the copy."""
        result, state = object.__new__(type(self)), self.__getstate__()

        def unshared(state: dict[str, Any]) -> dict[str, Any]:
            return state | {name: copy.copy(state[name]) for name in self._unshared if name in state}

        # Before `__setstate__`, which may register things, and after it, since a subclass's state may have any form.
        result.__setstate__(unshared(state) if isinstance(state, dict) else state)
        vars(result).update(unshared(vars(result)))
        _hooks.rebind(result)
        return result

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, and is left out of `parameters()` and `state_dict()`."""
        _members.check(self, "_parameters", name, param, Parameter)
        self._parameters[name] = (
            None if param is None else registered(_global_parameter_registration_hooks, self, name, param)
        )

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not learned but follows `to()`, and is in `state_dict()` if `persistent`."""
        _members.check(self, "_buffers", name, tensor, Tensor)
        note_assignment(self._buffers, name)
        self._buffers[name] = registered(_global_buffer_registration_hooks, self, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child module."""
        _members.check(self, "_modules", name, module, Module)
        self._modules[name] = registered(_global_module_registration_hooks, self, name, module)

    register_module = add_module

    def get_submodule(self, target: str) -> Module:
        """The descendant with a dotted name. The empty name is this module."""
        module = self
        for name in target.split(".") if target else ():
            module = _member(module, "_modules", name)
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` at a dotted name, where one must be already if `strict`."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"set_submodule: expected a name and a Module, got {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            _member(parent, "_modules", name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with a dotted name."""
        path, _, name = target.rpartition(".")
        return cast("Parameter", _member(self.get_submodule(path), "_parameters", name))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with a dotted name."""
        path, _, name = target.rpartition(".")
        return cast("Tensor", _member(self.get_submodule(path), "_buffers", name))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct children with their names, each once."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """The direct children, each once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and its descendants with their dotted names, parents first. Those in `memo` are skipped."""
        if memo is None:
            memo = set()
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """This module and its descendants, parents first, each once."""
        return (module for _, module in self.named_modules())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name, tensor in get_members_fn(module):
                if tensor is not None and id(tensor) not in seen:
                    if remove_duplicate:
                        seen.add(id(tensor))
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names; those of descendants too if `recurse`."""
        return self._named_members(lambda module: module._parameters.items(), prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once; those of descendants too if `recurse`."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted names; those of descendants too if `recurse`."""
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once; those of descendants too if `recurse`."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def train(self, mode: bool = True) -> Self:
        """Set `training` on this module and its descendants."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: expected mode to be a bool, got {type(mode).__name__}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every descendant and on this module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze all parameters."""
        # Those that will refuse go first, so that then none has changed.
        for parameter in sorted(self.parameters(), key=lambda x: is_lazy(x) or not x._bits):
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of all parameters, or fill them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif (grad := parameter.grad) is not None:
                (grad.requires_grad_(False) if grad.grad_fn is None else grad.detach_()).zero_()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        conversion = fn if isinstance(fn, Conversion) else Conversion(fn)
        for child in self.children() if recurse else ():
            child._apply(conversion)
        for parameter in self._parameters.values():
            if parameter is not None:
                conversion.update(parameter)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = conversion.of_buffer(buffer)
        return self

    def to(
        self,
        device: Device | rtensor.dtype | Tensor = None,
        dtype: rtensor.dtype | None = None,
        non_blocking: bool = False,
        *,
        memory_format: rtensor.memory_format | None = None,
    ) -> Self:
        """Move and cast parameters and buffers in place: `to(device, dtype)`, `to(dtype)` or `to(tensor)`.

        Integer and bool tensors keep their dtype, and tied tensors stay tied. `memory_format` applies to tensors of 4
        or 5 dimensions.
        """
        target, dtype, non_blocking, _ = _parse_to(device, dtype, non_blocking)
        if dtype is not None and not (isinstance(dtype, rtensor.dtype) and _is_inexact(dtype)):
            raise TypeError(f"Module.to: expected a floating point or complex dtype, got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            return tensor.to(target, dtype if _is_inexact(tensor.dtype) else None, non_blocking)

        def arrange(tensor: Tensor) -> Tensor:
            return tensor.to(memory_format=memory_format) if not is_lazy(tensor) and tensor.dim() in (4, 5) else tensor

        return _convert(self, convert, None if memory_format is None else arrange)

    def to_empty(self, *, device: Device, recurse: bool = True) -> Self:
        """Give parameters and buffers new memory on `device`, without copying their values."""
        return _convert(self, lambda tensor: _empty_like(tensor, device), recurse=recurse)

    def type(self, dst_type: Any) -> Self:
        """Cast all parameters and buffers, integers too, as `Tensor.type` does."""
        return _convert(self, lambda tensor: tensor.type(dst_type))

    def share_memory(self) -> Self:
        """Move parameters, their gradients and buffers to shared memory; see `Tensor.share_memory_`."""
        parameters = list(self.parameters())
        for tensor in (*parameters, *(p.grad for p in parameters if p.grad is not None), *self.buffers()):
            tensor.share_memory_()
        return self

    def cpu(self) -> Self:
        """Move parameters and buffers to the CPU."""
        return self.to("cpu")

    def cuda(self, device: rtensor.device | str | int | None = None) -> Self:
        """Move parameters and buffers to a GPU, by default the current one."""
        return _convert(self, lambda tensor: tensor.cuda(device))

    def half(self) -> Self:
        """Cast floating-point parameters and buffers to float16."""
        return _convert(self, _caster(rtensor.float16))

    def bfloat16(self) -> Self:
        """Cast floating-point parameters and buffers to bfloat16."""
        return _convert(self, _caster(rtensor.bfloat16))

    def float(self) -> Self:
        """Cast floating-point parameters and buffers to float32."""
        return _convert(self, _caster(rtensor.float32))

    def double(self) -> Self:
        """Cast floating-point parameters and buffers to float64."""
        return _convert(self, _caster(rtensor.float64))

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to keep any other object in the state dict."""
        raise RuntimeError(f"get_extra_state: expected {type(self).__name__} to override it, got no override")

    def set_extra_state(self, state: Any) -> None:
        """Take back what `get_extra_state` gave."""
        raise RuntimeError(f"set_extra_state: expected {type(self).__name__} to override it, got no override")

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in _state.own_state(self):
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else _state.stored(tensor)
        if _state.overrides(self, "get_extra_state"):
            destination[prefix + _state.EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted name: not copied, but detached unless `keep_vars`."""
        result: Any = destination
        if result is None:
            result = OrderedDict()
            result._metadata = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(result, "_metadata"):
            result._metadata[prefix[:-1]] = metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(result, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=result, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for key, hook in list(self._state_dict_hooks.items()):
            if (other := hook(self, result, prefix, metadata)) is not None:
                if key in self.__dict__.get(_hooks.IN_PLACE, ()):
                    raise RuntimeError(f"state_dict: expected a hook to return None, got {type(other).__name__}")
                result = other
        return cast("dict[str, Any]", result)

    def _may_lack(self, name: str, version: int | None) -> bool:
        """Whether a state dict of that version need not have the member."""
        return False

    # Models override this, with PyTorch's arguments, to rename or drop the keys of older checkpoints.
    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        keys = _IncompatibleKeys(missing_keys, unexpected_keys) if strict else _IncompatibleKeys([], [])
        _state.load_own(self, state_dict, prefix, local_metadata, keys, error_msgs)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy in the tensors of `state_dict`, or adopt them if `assign`. Returns the keys that did not match.

        A tensor of the wrong shape raises RuntimeError, as does a missing or unexpected key if `strict`. After any
        error the tensors are as they were. Tied tensors stay tied, unless `assign` is given different values for them.
        """
        return _state.load(self, state_dict, strict, assign)

    def extra_repr(self) -> str:
        """The settings that `repr` shows. Subclasses override this."""
        return self._repr_format.format_map(self.__dict__)

    def _get_name(self) -> str:
        return type(self).__name__

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_lines()
        if not children and "\n" not in extra:
            return f"{self._get_name()}({extra})"
        body = _addindent("\n".join([extra, *children] if extra else children), 2)
        return f"{self._get_name()}(\n  {body}\n)"


def _convert(
    module: _M,
    function: Callable[[Tensor], Tensor],
    arrange: Callable[[Tensor], Tensor] | None = None,
    recurse: bool = True,
) -> _M:
    owners = module.modules() if recurse else [module]
    members = (tensor for owner in owners for tensor in (*owner._parameters.values(), *owner._buffers.values()))
    conversion = Conversion(function, (x for x in members if x is not None and not is_lazy(x)), arrange)
    # Many overrides of `_apply` take no `recurse`.
    return module._apply(conversion) if recurse else module._apply(conversion, recurse=False)


def _is_inexact(dtype: rtensor.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def _empty_like(tensor: Tensor, device: Device) -> Tensor:
    if not is_lazy(tensor) and tensor._bits:
        return rtensor._ops._grouped_zeros(tensor, device)
    return rtensor.empty_like(tensor, device=device)


def _caster(dtype: rtensor.dtype) -> Callable[[Tensor], Tensor]:
    return lambda tensor: tensor.to(dtype) if tensor.dtype.is_floating_point else tensor


def _member(module: Module, registry: str, name: str) -> Any:
    """Read as an attribute, since a wrapper may show the members of the module inside it as its own."""
    member = getattr(module, name, None)
    if registry == "_buffers":
        is_found = name in module._buffers
    else:
        is_found = isinstance(member, Module if registry == "_modules" else Parameter)
    if not is_found:
        raise AttributeError(f"{type(module).__name__} has no {_members.KINDS[registry]} named {name!r}")
    return member


# Pickles name these two by PyTorch's paths. The modules that define them cannot import this one.
_IncompatibleKeys.__module__ = _WrappedHook.__module__ = __name__


rtensor._C._Member.set_plain_getattr(Module.__getattr__)
