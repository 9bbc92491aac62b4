"""The base class of layers and models."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import rtensor
from rtensor import Tensor
from rtensor.nn._state import IncompatibleKeys, check_state
from rtensor.nn.parameter import Parameter

# The registries of a module, and what messages call a member of each.
_KINDS = {"_parameters": "parameter", "_buffers": "buffer", "_modules": "child module"}


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """A layer or a model. Subclasses call `super().__init__()`, assign their parts and define `forward`.

    A `Parameter` or a `Module` that is assigned as an attribute is registered, in order of assignment.
    """

    # Members live both in a registry, which keeps their kind and order, and in `__dict__`, so that reading one is a
    # plain attribute lookup. `_store` and `__delattr__` keep the two in step.
    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers: set[str]

    def __init__(self) -> None:
        self.__dict__.update(training=True, _parameters={}, _buffers={}, _modules={}, _non_persistent_buffers=set())

    if TYPE_CHECKING:
        # An attribute rather than a method, so that a subclass may give it any signature.
        forward: Callable[..., Any]

        def __getattr__(self, name: str) -> Any: ...

    else:

        def forward(self, *args, **kwargs):
            """Compute the output. Call the module itself rather than this method."""
            raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        registry = self._registry_of(name)
        if isinstance(value, Parameter):
            registry = "_parameters"
        elif isinstance(value, Module) and registry != "_parameters":
            registry = "_modules"
        if registry is None:
            object.__setattr__(self, name, value)
        else:
            self._check_member(registry, name, value)
            self._store(registry, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._unregister(name)

    def _registry_of(self, name: str) -> str | None:
        return next((registry for registry in _KINDS if name in self.__dict__.get(registry, ())), None)

    def _unregister(self, name: str) -> None:
        if registry := self._registry_of(name):
            del self.__dict__[registry][name]
            self._non_persistent_buffers.discard(name)

    def _check_member(self, registry: str, name: str, value: object) -> None:
        kind = _KINDS[registry]
        if registry not in self.__dict__:
            raise AttributeError(f"cannot assign {kind} {name!r} before Module.__init__() call")
        if not isinstance(name, str):
            raise TypeError(f"{kind} name should be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"{kind} name should be neither empty nor contain '.', got {name!r}")
        if hasattr(type(self), name) and hasattr(self, name) and name not in self.__dict__:
            raise KeyError(f"cannot register {kind}: attribute {name!r} already exists")
        expected = {"_parameters": Parameter, "_buffers": Tensor, "_modules": Module}[registry]
        if value is not None and not isinstance(value, expected):
            raise TypeError(
                f"cannot assign {type(value).__name__!r} as {kind} {name!r} ({expected.__name__} or None expected)"
            )

    def _store(self, registry: str, name: str, value: object) -> None:
        members = self.__dict__[registry]
        if name not in members:
            self._unregister(name)
        members[name] = self.__dict__[name] = value

    def _register(self, registry: str, name: str, value: object) -> None:
        self._check_member(registry, name, value)
        if name in self.__dict__ and name not in self.__dict__[registry]:
            raise KeyError(f"cannot register {_KINDS[registry]}: attribute {name!r} already exists")
        self._store(registry, name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, and is left out of `parameters()` and `state_dict()`."""
        self._register("_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not learned but follows `to()`, and is in `state_dict()` if `persistent`."""
        self._register("_buffers", name, tensor)
        if persistent:
            self._non_persistent_buffers.discard(name)
        else:
            self._non_persistent_buffers.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child module."""
        self._register("_modules", name, module)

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

    def _named_tensors(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name, tensor in module.__dict__[registry].items():
                if tensor is not None and id(tensor) not in seen:
                    if remove_duplicate:
                        seen.add(id(tensor))
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names; those of descendants too if `recurse`."""
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once; those of descendants too if `recurse`."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted names; those of descendants too if `recurse`."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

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
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of all parameters, or fill them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif (grad := parameter.grad) is not None:
                (grad.requires_grad_(False) if grad.grad_fn is None else grad.detach_()).zero_()

    def _convert(self, convert: Callable[[Tensor], Tensor]) -> Self:
        with rtensor.no_grad():
            for parameter in self.parameters():
                # The object stays, because optimisers and other modules refer to it.
                if (data := convert(parameter)) is not parameter:
                    grad = None if parameter.grad is None else convert(parameter.grad)
                    parameter.grad = None
                    parameter.data = data
                    parameter.grad = grad
        for module in self.modules():
            for name, buffer in module._buffers.items():
                if buffer is not None:
                    module._store("_buffers", name, convert(buffer))
        return self

    def _cast(self, dtype: rtensor.dtype) -> Self:
        return self._convert(lambda tensor: tensor.to(dtype) if tensor.dtype.is_floating_point else tensor)

    def to(
        self,
        device: rtensor.device | rtensor.dtype | Tensor | str | int | None = None,
        dtype: rtensor.dtype | None = None,
        non_blocking: bool = False,
    ) -> Self:
        """Move and cast parameters and buffers in place: `to(device, dtype)`, `to(dtype)` or `to(tensor)`.

        Integer and bool tensors keep their dtype.
        """
        if isinstance(device, rtensor.dtype | Tensor):
            if isinstance(dtype, rtensor.dtype):
                raise TypeError(f"Module.to: expected a device before dtype {dtype}, got {type(device).__name__}")
            device, dtype = (device.device, device.dtype) if isinstance(device, Tensor) else (None, device)
        if dtype is not None and not (isinstance(dtype, rtensor.dtype) and _is_inexact(dtype)):
            raise TypeError(f"Module.to: expected a floating point or complex dtype, got {dtype}")
        target = None if device is None else rtensor.device(device)

        def convert(tensor: Tensor) -> Tensor:
            return tensor.to(target, dtype if _is_inexact(tensor.dtype) else None, non_blocking)

        return self._convert(convert)

    def cpu(self) -> Self:
        """Move parameters and buffers to the CPU."""
        return self.to("cpu")

    def cuda(self, device: rtensor.device | str | int | None = None) -> Self:
        """Move parameters and buffers to a GPU, by default the current one."""
        return self._convert(lambda tensor: tensor.cuda(device))

    def half(self) -> Self:
        """Cast floating-point parameters and buffers to float16."""
        return self._cast(rtensor.float16)

    def float(self) -> Self:
        """Cast floating-point parameters and buffers to float32."""
        return self._cast(rtensor.float32)

    def double(self) -> Self:
        """Cast floating-point parameters and buffers to float64."""
        return self._cast(rtensor.float64)

    def _own_state(self) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in self._non_persistent_buffers:
                yield name, tensor

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted name: not copied, but detached unless `keep_vars`."""
        if destination is None:
            destination = OrderedDict()
        for name, tensor in self._own_state():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return destination

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy in the tensors of `state_dict`, or adopt them if `assign`. Returns the keys that did not match.

        A tensor of the wrong shape raises RuntimeError, as does a missing or unexpected key if `strict`. Nothing has
        been loaded then.
        """
        owners = {
            _join(path, name): (module, name)
            for path, module in self.named_modules(remove_duplicate=False)
            for name, _ in module._own_state()
        }
        current = {key: module.__dict__[name] for key, (module, name) in owners.items()}
        keys, sources = check_state(type(self).__name__, current, state_dict, strict)
        if assign:
            for key, source in sources.items():
                if isinstance(current[key], Parameter):
                    sources[key] = Parameter(source, current[key].requires_grad)
            for key, source in sources.items():
                module, name = owners[key]
                module._store("_buffers" if name in module._buffers else "_parameters", name, source)
        else:
            with rtensor.no_grad():
                for key, source in sources.items():
                    current[key].copy_(source)
        return keys

    def extra_repr(self) -> str:
        """The settings that `repr` shows. Subclasses override this."""
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_lines()
        if not children and "\n" not in extra:
            return f"{type(self).__name__}({extra})"
        body = "\n".join([extra, *children] if extra else children).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def _is_inexact(dtype: rtensor.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex
