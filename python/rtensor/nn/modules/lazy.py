"""Modules that take the shapes of their parameters from their first input."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import rtensor
from rtensor import Tensor
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin(Module if TYPE_CHECKING else object):  # type: ignore[misc]
    """Goes before a module's other bases, and calls `initialize_parameters` with the arguments of its first call.

    The module then changes its class to `cls_to_become`, if that is set. Loading a state dict also gives the shapes.
    """

    cls_to_become: type[Any] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self._register_load_state_dict_pre_hook(self._lazy_load_hook)
        self._initialize_hook = self.register_forward_pre_hook(self._infer_parameters, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Call `materialize` on each uninitialised parameter and buffer, and fill it. Subclasses override this."""
        raise NotImplementedError(f"{type(self).__name__}: expected an initialize_parameters method, got none")

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own parameters and buffers still lacks a shape."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def _lazy_load_hook(self, state_dict: dict[str, Any], prefix: str, *_: object) -> None:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            source = state_dict.get(prefix + name)
            if is_lazy(tensor) and isinstance(source, Tensor) and not is_lazy(source):
                tensor.materialize(source.shape)

    def _infer_parameters(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> None:
        with rtensor.inference_mode(False), rtensor.no_grad():  # the parameters outlive this call's mode
            module.initialize_parameters(*args, **(kwargs or {}))
        if module.has_uninitialized_params():
            raise RuntimeError(
                f"{type(module).__name__}: expected every parameter to be initialised, got one that is not"
            )
        # By key, since the handles of a shallow copy refer to the original's tables.
        key = vars(module).pop("_initialize_hook").id
        del module._forward_pre_hooks[key], module._forward_pre_hooks_with_kwargs[key]
        del module._load_state_dict_pre_hooks[vars(module).pop("_load_hook").id]
        if module.cls_to_become is not None:
            module.__class__ = module.cls_to_become
