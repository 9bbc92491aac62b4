"""Operators by name: namespaces hold packets, which hold overloads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rtensor import _C, _dispatch
from rtensor.library._schema import Misfit


class OpOverload:
    """One signature of an operator, such as `ops.aten.add.Tensor`."""

    def __init__(self, namespace: str, opname: str, overload: str) -> None:
        self.namespace, self._opname, self._overloadname = namespace, opname, overload or "default"
        self.__name__ = f"{opname}.{self._overloadname}"

    def name(self) -> str:
        """Such as "aten::add.Tensor"."""
        return f"{self.namespace}::{self.__name__.removesuffix('.default')}"

    @property
    def overloadpacket(self) -> OpOverloadPacket:
        return NAMESPACES[self.namespace]._packet(self._opname)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_exact: bool) -> Any:
        """What `_run` takes. Unless `is_exact`, a number may stand for a tensor."""
        raise NotImplementedError

    def _run(self, bound: Any) -> Any:
        raise NotImplementedError

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _C._is_overridden(*args, *kwargs.values()):
            return _C._handle_torch_function(self, _dispatch.with_items(*args, *kwargs.values()), args, kwargs)
        return self._run(self._bind(args, kwargs, False))

    def __deepcopy__(self, memo: object) -> OpOverload:
        return self

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.namespace}.{self._opname}', overload='{self._overloadname}')>"


class OpOverloadPacket:
    """The overloads of one name, as attributes. A call goes to the first that takes its arguments."""

    def __init__(self, namespace: str, name: str) -> None:
        self.__name__, self._qualified_op_name = name, f"{namespace}::{name}"
        self._overloads: dict[str, OpOverload] = {}

    def overloads(self) -> list[str]:
        """Their names."""
        return list(self._overloads)

    def __iter__(self) -> Iterator[str]:
        return iter(self._overloads)

    def __getattr__(self, name: str) -> OpOverload:
        if name not in vars(self).get("_overloads", ()):
            raise AttributeError(f"an operator has no overload {name!r}")
        return self._overloads[name]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _C._is_overridden(*args, *kwargs.values()):
            return _C._handle_torch_function(self, _dispatch.with_items(*args, *kwargs.values()), args, kwargs)
        refusals = {}
        for is_exact in True, False:
            for name, overload in self._overloads.items():
                try:
                    bound = overload._bind(args, kwargs, is_exact)
                except Misfit as misfit:
                    refusals[name] = str(misfit)
                else:
                    return overload._run(bound)
        raise RuntimeError("\n".join(refusals.values()) or f"{self}: expected a defined operator, got a removed one")

    def __deepcopy__(self, memo: object) -> OpOverloadPacket:
        return self

    def __str__(self) -> str:
        return self._qualified_op_name.replace("::", ".")

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"


class Namespace:
    """The operators that have been defined under one name, as attributes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._packets: dict[str, OpOverloadPacket] = {}

    def _packet(self, name: str) -> OpOverloadPacket:
        return self._packets.get(name) or self._packets.setdefault(name, OpOverloadPacket(self._name, name))

    def __getattr__(self, name: str) -> OpOverloadPacket:
        if (packet := vars(self).get("_packets", {}).get(name)) is None or not packet.overloads():
            raise AttributeError(f"no operator {name!r} has been defined in this namespace")
        return self._packets[name]

    def __dir__(self) -> list[str]:
        return [name for name, packet in self._packets.items() if packet.overloads()]

    def __repr__(self) -> str:
        return f"<namespace 'rtensor.ops.{self._name}'>"


class _Namespaces(dict[str, Namespace]):
    def __missing__(self, name: str) -> Namespace:
        namespace = Namespace(name)
        if name == "aten":
            from rtensor.library._aten import overloads

            for overload in overloads():
                namespace._packet(overload._opname)._overloads[overload._overloadname] = overload
        return self.setdefault(name, namespace)


NAMESPACES = _Namespaces()
