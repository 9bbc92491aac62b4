"""Defining operators by schema, and giving them kernels."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, Self

import rtensor
from rtensor.library._defined import Defined, Kernel, key_of
from rtensor.library._operators import NAMESPACES, OpOverloadPacket
from rtensor.library._schema import Schema

_KEYS = re.compile(r"(Autograd|Autocast)?(CPU|CUDA|Meta|XPU|MPS)|Autograd|Composite(Explicit|Implicit)Autograd")


def split_name(qualname: str) -> tuple[str, str]:
    namespace, separator, name = qualname.partition("::")
    if not (namespace and separator and name):
        raise ValueError(f"library: expected a name of the form 'namespace::name', got {qualname!r}")
    return namespace, name


def _resolve(op: Any) -> Defined:
    found = getattr(op, "_opoverload", op.default if isinstance(op, OpOverloadPacket) else op)
    if isinstance(op, str):
        namespace, path = split_name(op)
        name, _, overload = path.partition(".")
        found = NAMESPACES[namespace]._packet(name)._overloads.get(overload or "default")
    if not isinstance(found, Defined):
        raise RuntimeError(f"library: expected an operator that the program has defined, got {op!r}")
    return found


class Library:
    """Definitions and kernels in the namespace `ns`. They last until `_destroy()`, or the end of a `with` block.

    Args:
        kind: "DEF" or "FRAGMENT" to define operators, or "IMPL" only to give them kernels.
        dispatch_key: The default for `impl`.
    """

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"Library: expected the kind 'DEF', 'FRAGMENT' or 'IMPL', got {kind!r}")
        if ns in ("aten", "prim") and kind != "IMPL":
            raise ValueError(f"Library: expected a namespace of your own, got the reserved {ns!r}")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._undoing: list[Callable[[], object]] = []

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Add an operator, such as "scale(Tensor x, float by=2.0) -> Tensor", and return its name."""
        return self._define(schema, tags, False)._opname

    def _define(self, schema: str, tags: Any, is_opaque: bool) -> Defined:
        if self.kind == "IMPL":
            raise RuntimeError("define: expected a library of kind 'DEF' or 'FRAGMENT', got 'IMPL'")
        op = Defined(Schema(self.ns, schema), tags, is_opaque)
        overloads = op.overloadpacket._overloads
        # Running a `custom_op` again, as in a notebook, replaces it.
        if (old := overloads.get(op._overloadname)) and not (is_opaque and getattr(old, "is_opaque", False)):
            raise RuntimeError(f"define: expected a new name, got {op.name()}, which is defined already")
        overloads[op._overloadname] = op
        self._undoing.append(lambda: overloads.get(op._overloadname) is op and overloads.pop(op._overloadname))
        return op

    def impl(self, op_name: Any, fn: Kernel, dispatch_key: str = "", *, allow_override: bool = False) -> None:
        """Make `fn` the kernel for "CPU", "CUDA", "Meta", "Autograd" or, by default, "CompositeImplicitAutograd".

        Autograd records the operations of a kernel, unless the operator has a gradient of its own.
        """
        op = _resolve(f"{self.ns}::{op_name}" if isinstance(op_name, str) and "::" not in op_name else op_name)
        key = dispatch_key or self.dispatch_key or "CompositeImplicitAutograd"
        if not _KEYS.fullmatch(key):
            raise ValueError(f"impl: expected a dispatch key that matches {_KEYS.pattern}, got {key!r}")
        if op.registered.get(key) and not allow_override:
            raise RuntimeError(f"impl: expected the first {key} kernel of {op.name()}, got a second")
        self._register(op, key, _callable(fn))

    def _register(self, op: Defined, key: str, item: object) -> None:
        op.registered.setdefault(key, []).append(item)
        self._undoing.append(lambda: op.registered[key].remove(item))

    def _destroy(self) -> None:
        while self._undoing:
            self._undoing.pop()()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._destroy()

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})"


def _callable(kernel: Kernel) -> Kernel:
    if not callable(kernel):
        raise TypeError(f"library: expected a callable, got {type(kernel).__name__}")
    return kernel


def _register(lib: Library | None, op: Defined, key: str, item: object) -> None:
    (lib or Library(op.namespace, "FRAGMENT"))._register(op, key, item)


def _applied(register: Callable[[Kernel], object], func: Kernel | None) -> Any:
    def decorate(kernel: Kernel) -> Kernel:
        register(_callable(kernel))
        return kernel

    return decorate if func is None else decorate(func)


def define(qualname: str | Library, schema: str, *, lib: Library | None = None, tags: Any = ()) -> Any:
    """Add the operator "namespace::name" with a schema such as "(Tensor x) -> Tensor".

    Given a `Library` and a whole schema, it returns a decorator for the operator's kernel.
    """
    if isinstance(qualname, Library):
        return impl(qualname, qualname._define(schema, tags, False).name())
    namespace, name = split_name(qualname)
    if not schema.lstrip().startswith("("):
        raise ValueError(f"define: expected a schema with no name, such as '(Tensor x) -> Tensor', got {schema!r}")
    (lib or Library(namespace, "FRAGMENT")).define(name + schema, tags=tags)
    return None


def impl(qualname: str | Library, types: str | Sequence[str], func: Any = None, *, lib: Library | None = None) -> Any:
    """Make `func` the kernel for some types of device or dispatch keys, or for "default". Without it, a decorator.

    `impl(library, name, dispatch_key)` is a decorator too.
    """
    if isinstance(qualname, Library):
        return _applied(lambda kernel: qualname.impl(types, kernel, func or ""), None)
    library = lib or Library(split_name(qualname)[0], "FRAGMENT")
    keys = [each if _KEYS.fullmatch(each) else key_of(each) for each in ([types] if isinstance(types, str) else types)]

    def register(kernel: Kernel) -> None:
        for key in keys:
            library.impl(qualname, kernel, key)

    return _applied(register, func)


def register_kernel(
    op: Any, device_types: str | Sequence[str] | None, func: Kernel | None = None, /, *, lib: Library | None = None
) -> Any:
    """Make `func` the kernel for some types of device, or with None for all. Without it, a decorator."""
    found, names = _resolve(op), [device_types] if isinstance(device_types, str) else device_types or ["default"]
    keys = list(map(key_of, names))

    def register(kernel: Kernel) -> None:
        for key in keys:
            _register(lib, found, key, kernel)

    return _applied(register, func)


def register_fake(
    op: Any, func: Kernel | None = None, /, *, lib: Library | None = None, allow_override: bool = False
) -> Any:
    """Make `func` the kernel for `meta`, which only works out shapes and dtypes. Without it, a decorator."""
    found = _resolve(op)
    library = lib or Library(found.namespace, "FRAGMENT")
    overrides = allow_override or found.is_opaque
    return _applied(lambda kernel: library.impl(found, kernel, "Meta", allow_override=overrides), func)


def impl_abstract(qualname: str, func: Kernel | None = None, *, lib: Library | None = None) -> Any:
    """The older name of `register_fake`."""
    return register_fake(qualname, func, lib=lib)


def register_autograd(
    op: Any, backward: Kernel, /, *, setup_context: Kernel | None = None, lib: Library | None = None
) -> None:
    """Give an operator that writes to no argument the gradient `backward(ctx, *grads)`.

    `setup_context(ctx, inputs, output)` saves what that needs, as for an `autograd.Function`. If the operator has
    keyword-only parameters, it also gets `keyword_only_inputs`.
    """
    found = _resolve(op)
    if found._schema.is_mutable:
        raise RuntimeError(f"register_autograd: expected an operator that writes to no argument, got {found._schema}")
    if any(argument.kwarg_only and argument.type.startswith("Tensor") for argument in found._schema.arguments):
        raise NotImplementedError(f"register_autograd: expected no keyword-only tensors, got {found._schema}")
    _register(lib, found, "backward", (_callable(backward), setup_context))


def register_autocast(op: Any, device_type: str, cast_inputs: rtensor.dtype, /, *, lib: Library | None = None) -> None:
    """Under `autocast` for that type of device, convert the operator's floating-point tensors to `cast_inputs`."""
    if not rtensor.amp.is_autocast_available(device_type) or not isinstance(cast_inputs, rtensor.dtype):
        raise ValueError(f"register_autocast: expected 'cpu' or 'cuda' and a dtype, got {device_type!r}, {cast_inputs}")
    _register(lib, _resolve(op), f"Autocast{key_of(device_type)}", cast_inputs)


def register_vmap(op: Any, func: Kernel | None = None, /, *, lib: Library | None = None) -> Any:
    """Give the operator a rule `func(info, in_dims, *args)` for whole batches, as a `Function`'s `vmap` is."""
    return _applied(lambda rule: _register(lib, _resolve(op), "FuncTorchBatched", rule), func)
