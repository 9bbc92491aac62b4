"""Computing a module's tensor from others each time that it is read, such as to keep it within a constraint."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import rtensor
from rtensor import Tensor
from rtensor.nn.modules import _members
from rtensor.nn.modules.container import ModuleDict, ModuleList
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]

_M = TypeVar("_M", bound=Module)
_CACHE: ContextVar[dict[Module, Tensor] | None] = ContextVar("parametrize.cached", default=None)


@contextmanager
def cached() -> Iterator[None]:
    """Within this block, each parametrised tensor is computed only when it is first read."""
    outer = _CACHE.get()
    token = _CACHE.set({} if outer is None else outer)
    try:
        yield
    finally:
        _CACHE.reset(token)


def _check_like(what: str, value: object, like: Tensor) -> None:
    if not isinstance(value, Tensor):
        raise ValueError(f"parametrization: expected {what} to return a Tensor, got {type(value).__name__}")
    if (value.dtype, value.shape) != (like.dtype, like.shape):
        raise ValueError(
            f"parametrization: expected {what} to keep the dtype {like.dtype} and the shape {list(like.shape)}, got "
            f"{value.dtype} and {list(value.shape)}; unsafe=True allows that"
        )


def _as_tensors(value: Any) -> list[Tensor]:
    """What a `right_inverse` returned."""
    tensors = list(value) if isinstance(value, Sequence) else [value]
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        got = [type(tensor).__name__ for tensor in tensors]
        raise ValueError(f"parametrization: expected right_inverse to return one or more tensors, got {got}")
    return tensors


def _replace_values(originals: list[Tensor], values: list[Tensor]) -> None:
    """The objects stay, because optimisers refer to them."""
    expected, got = ([(x.dtype, x.device) for x in tensors] for tensors in (originals, values))
    if expected != got:
        raise ValueError(f"parametrization: expected tensors to store with dtypes and devices {expected}, got {got}")
    with rtensor.no_grad():
        for original, value in zip(originals, values, strict=True):
            if value is not original:
                # A copy, or training would change the tensor that the caller assigned.
                original.set_(value.detach().clone())


class ParametrizationList(ModuleList):
    """The parametrisations of one tensor, in order, with what they start from: `original`, or `original0` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not len(modules):
            raise ValueError("ParametrizationList: expected at least one module, got none")
        super().__init__(modules)
        self.unsafe = unsafe
        start: Any = original
        with rtensor.no_grad():
            for module in reversed(modules):
                if hasattr(module, "right_inverse"):
                    with suppress(NotImplementedError):
                        start = module.right_inverse(start)
            tensors = _as_tensors(start)
            if not unsafe:
                _check_like("forward", self._applied(tensors), original)
        self.is_tensor, self.ntensors = isinstance(start, Tensor), len(tensors)
        if self.is_tensor:
            _replace_values([original], tensors)
            tensors = [original]
        for name, tensor in zip(self._names(), tensors, strict=True):
            if isinstance(original, Parameter):
                self.register_parameter(name, original if self.is_tensor else Parameter(tensor, original.requires_grad))
            else:
                self.register_buffer(name, tensor)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{at}" for at in range(self.ntensors)]

    def _originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names()]

    def _applied(self, tensors: list[Tensor]) -> Any:
        for module in self:
            tensors = [module(*tensors)]
        return tensors[0]

    def right_inverse(self, value: Tensor) -> None:
        """Store what gives `value`, found by each parametrisation's `right_inverse` from the last to the first."""
        for module in self:
            if not hasattr(module, "right_inverse"):
                raise RuntimeError(f"parametrization: expected {type(module).__name__} to have right_inverse, got none")
        with rtensor.no_grad():
            for module in reversed(list(self)):
                value = module.right_inverse(value)
        _replace_values(self._originals(), _as_tensors(value))

    def forward(self) -> Tensor:
        """The parametrised tensor."""
        result: Tensor = self._applied(self._originals())
        return result


def _computed(name: str) -> property:
    def get(module: Module) -> Tensor:
        chain = module.parametrizations[name]
        if (cache := _CACHE.get()) is None:
            cache = {}
        if chain not in cache:
            cache[chain] = chain()
        return cache[chain]

    def assign(module: Module, value: Tensor) -> None:
        module.parametrizations[name].right_inverse(value)
        (_CACHE.get() or {}).pop(module.parametrizations[name], None)

    return property(get, assign)


def _deepcopy(self: Module, memo: dict[int, Any]) -> Module:
    result = memo[id(self)] = object.__new__(type(self))
    result.__setstate__(copy.deepcopy(self.__getstate__(), memo))
    return result


def _refuse_pickling(self: Module, protocol: object) -> None:
    raise RuntimeError(
        f"pickle: expected a module with no parametrizations, got {type(self).__name__}; save its state_dict()"
    )


def _set_class(module: Module, base: type[Module], names: Iterable[str]) -> None:
    """Each set of names gets a new class, so that a change to one module leaves its copies alone."""
    members: dict[str, Any] = {name: _computed(name) for name in names}

    def __setattr__(self: Module, name: str, value: object) -> None:
        if isinstance(value, Parameter) and is_parametrized(self, name):
            raise KeyError(f"cannot register parameter: attribute {name!r} is parametrized; assign a plain Tensor")
        base.__setattr__(self, name, value)

    if members:
        members.update(__setattr__=__setattr__, __reduce_ex__=_refuse_pickling, __module__=__name__)
        members["__deepcopy__"] = getattr(base, "__deepcopy__", _deepcopy)
    module.__class__ = type(f"Parametrized{base.__name__}", (base,), members) if members else base


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module has a parametrisation, or by default whether any has."""
    chains = getattr(module, "parametrizations", None)
    return isinstance(chains, ModuleDict) and (len(chains) > 0 if tensor_name is None else tensor_name in chains)


def type_before_parametrizations(module: Module) -> type[Module]:
    """The class that the module had before it was parametrised."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(module: _M, tensor_name: str, parametrization: Module, *, unsafe: bool = False) -> _M:
    """Make a parameter or buffer read as `parametrization(original)`, after any parametrisations that it has already.

    If there is a `right_inverse` method, it gives the first `original`, which may be several tensors, and handles
    assignments. Unless `unsafe`, a trial checks that the shape and the dtype stay the same.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            with rtensor.no_grad():
                before = getattr(module, tensor_name)
                _check_like("forward", after := parametrization(before), before)
                if hasattr(parametrization, "right_inverse"):
                    with suppress(NotImplementedError):
                        _check_like("right_inverse", parametrization.right_inverse(after), before)
        chain = module.parametrizations[tensor_name]
        chain.append(parametrization)
        chain.unsafe |= unsafe
        (_CACHE.get() or {}).pop(chain, None)
        return module
    if not (_members.registry_of(module, tensor_name) and isinstance(original := getattr(module, tensor_name), Tensor)):
        raise ValueError(
            f"register_parametrization: expected a parameter or buffer of {type(module).__name__}, got {tensor_name!r}"
        )
    chain, base = ParametrizationList([parametrization], original, unsafe), type_before_parametrizations(module)
    if tensor_name in module._non_persistent_buffers_set:
        chain._non_persistent_buffers_set.update(chain._names())
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    delattr(module, tensor_name)
    module.parametrizations[tensor_name] = chain
    _set_class(module, base, module.parametrizations)
    return module


def remove_parametrizations(module: _M, tensor_name: str, leave_parametrized: bool = True) -> _M:
    """Make the tensor ordinary again: with its present value, or with `original`'s if not `leave_parametrized`."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"remove_parametrizations: expected a parametrized tensor, got {tensor_name!r}")
    chain, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    tensor = (originals := chain._originals())[0]
    if leave_parametrized:
        with rtensor.no_grad():
            value = getattr(module, tensor_name).detach()
        if chain.is_tensor:
            _replace_values(originals, [value])
        else:
            tensor = Parameter(value, any(x.requires_grad for x in originals)) if chain._parameters else value
    elif not chain.is_tensor:
        raise ValueError(
            f"remove_parametrizations: expected one original to go back to, got {chain.ntensors} for {tensor_name!r}"
        )
    del module.parametrizations[tensor_name]
    _set_class(module, base, module.parametrizations)
    if not module.parametrizations:
        del module.parametrizations
    if isinstance(tensor, Parameter):
        module.register_parameter(tensor_name, tensor)
    else:
        module.register_buffer(tensor_name, tensor, persistent=not chain._non_persistent_buffers_set)
    return module


def transfer_parametrizations_and_params(from_module: Module, to_module: _M, tensor_name: str | None = None) -> _M:
    """Make `to_module` share the parametrisations and originals of one tensor of `from_module`, or of all."""
    if is_parametrized(from_module):
        for name in list(from_module.parametrizations) if tensor_name is None else [tensor_name]:
            chain, base = copy.copy(from_module.parametrizations[name]), type_before_parametrizations(to_module)
            if not is_parametrized(to_module):
                to_module.parametrizations = ModuleDict()
            if name in vars(to_module) or _members.registry_of(to_module, name):
                delattr(to_module, name)
            to_module.parametrizations[name] = chain
            _set_class(to_module, base, to_module.parametrizations)
    return to_module
