"""The base class of optimisers."""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

import rtensor
from rtensor import Tensor

Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]
_Loss = TypeVar("_Loss")


def options_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """The options in the `locals()` of a constructor."""
    return {name: value for name, value in arguments.items() if name not in ("self", "params", "__class__")}


class Optimizer:
    """Holds groups of parameters, each with its options, and the state of each parameter. Subclasses define `step`.

    The options `foreach`, `fused` and `capturable` choose among PyTorch's implementations, and have no effect here.

    Args:
        params: Leaf tensors, `(name, tensor)` pairs, or dicts with those under "params" and options of their own.
        defaults: The options of groups that do not set them.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        if isinstance(params, Tensor):
            raise TypeError(f"{type(self).__name__}: expected an iterable of Tensors or dicts, got one Tensor")
        items: list[Any] = self._ordered(params)
        if not items:
            raise ValueError(f"{type(self).__name__}: expected parameters, got an empty parameter list")
        self._check_options(defaults)
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    def _ordered(self, params: Iterable[Any]) -> list[Any]:
        if isinstance(params, set | frozenset):  # a state dict knows parameters only by position
            raise TypeError(f"{type(self).__name__}: expected parameters in an ordered collection, got a set")
        return list(params)

    def _check_options(self, options: dict[str, Any]) -> None:
        """Raise if the options of a group are invalid."""

    def _check_not_negative(self, options: dict[str, Any], *names: str) -> None:
        for name in names:
            if not options[name] >= 0:
                raise ValueError(f"{type(self).__name__}: expected {name} to be at least 0, got {options[name]}")

    def _check_not_differentiable(self, options: dict[str, Any]) -> None:
        if options["differentiable"]:
            raise NotImplementedError(f"{type(self).__name__}: expected differentiable=False, got True")

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add the parameters under "params". The other keys are options, which default to the optimiser's."""
        who = type(self).__name__
        if not isinstance(param_group, dict):
            raise TypeError(f"{who}: expected a parameter group to be a dict, got {type(param_group).__name__}")
        given = param_group["params"]
        items = [given] if isinstance(given, Tensor) else self._ordered(given)
        names = [item[0] for item in items if isinstance(item, tuple)]
        params = [item[1] if isinstance(item, tuple) else item for item in items]
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"{who}: expected parameters to be Tensors, got {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError(f"{who}: expected leaf Tensors, got a non-leaf Tensor")
        named = {isinstance(item, tuple) for item in items}
        named.update("param_names" in group for group in self.param_groups if group["params"])
        if len(named) > 1 and "param_names" not in param_group:
            raise ValueError(f"{who}: expected names for all parameters or for none, got names for some")
        identities = set(map(id, params))
        if any(id(param) in identities for group in self.param_groups for param in group["params"]):
            raise ValueError(f"{who}: some parameters appear in more than one parameter group")
        self._check_options(self.defaults | param_group)
        if len(identities) != len(params):
            warnings.warn(f"{who}: a group has duplicate parameters, which each step updates twice", stacklevel=2)

        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for name, value in self.defaults.items():
            param_group.setdefault(name, value)
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of all parameters, or fill them with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param.grad = None
                elif (grad := param.grad) is not None:
                    (grad.requires_grad_(False) if grad.grad_fn is None else grad.detach_()).zero_()

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], _Loss]) -> _Loss: ...
    def step(self, closure: Callable[[], _Loss] | None = None) -> _Loss | None:
        """Update every parameter that has a gradient. `closure`, if given, runs first and its loss is returned."""
        loss = None
        if closure is not None:
            with rtensor.enable_grad():
                loss = closure()
        with rtensor.no_grad():
            for group in self.param_groups:
                self._update(group)
        return loss

    def _update(self, group: dict[str, Any]) -> None:
        raise NotImplementedError(f'Optimizer [{type(self).__name__}] is missing the required "step" function')

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with each parameter replaced by its position. Tensors are not copied."""
        positions: dict[int, int] = {}
        for position, param in enumerate(param for group in self.param_groups for param in group["params"]):
            positions.setdefault(id(param), position)
        return {
            "state": {positions[id(key)] if isinstance(key, Tensor) else key: item for key, item in self.state.items()},
            "param_groups": [
                {name: value for name, value in group.items() if name != "params"}
                | {"params": [positions[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a copy of what `state_dict()` returned, cast to the dtype and device of each parameter."""
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        sizes = [len(group["params"]) for group in self.param_groups]
        saved_sizes = [len(group["params"]) for group in saved_groups]
        if sizes != saved_sizes:
            raise ValueError(f"load_state_dict: expected parameter groups of sizes {sizes}, got {saved_sizes}")
        params: dict[Any, Tensor] = {}
        groups = []
        for group, saved in zip(self.param_groups, saved_groups, strict=True):
            params.update(zip(saved["params"], group["params"], strict=True))
            groups.append(group | saved | {"params": group["params"]})
            self._check_options(groups[-1])
        state: defaultdict[Tensor, Any] = defaultdict(dict)
        for key, item in state_dict["state"].items():
            if key in params:
                state[params[key]] = _copy_for(params[key], item)
            else:
                state[key] = copy.deepcopy(item)
        self.state, self.param_groups = state, groups

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Optimisers written for PyTorch extend this."""
        vars(self).update(state)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [""] * (number > 0) + [f"Parameter Group {number}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _copy_for(param: Tensor, item: Any, name: object = None) -> Any:
    if isinstance(item, Tensor):
        item = item.detach().clone()
        if name == "step":  # a count, which half precision could not hold, and which each step reads
            return item.cpu()
        return item.to(param.device, param.dtype if param.dtype.is_floating_point else item.dtype)
    if isinstance(item, dict):
        return {key: _copy_for(param, value, key) for key, value in item.items()}
    if type(item) in (list, tuple):
        return type(item)(_copy_for(param, value) for value in item)
    return copy.deepcopy(item)
