"""The base class of optimisers."""

from __future__ import annotations

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, TypeVar, overload

import rtensor
from rtensor import Tensor
from rtensor.optim._differentiable import recording
from rtensor.optim._hooks import TABLES, Hooked, register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from rtensor.optim._resumption import Resumption
from rtensor.utils._foreach_utils import _group_tensors_by_device_and_dtype

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]
Gradients = list[tuple[Tensor, Tensor]]
_Loss = TypeVar("_Loss")
ParamsT = Params
StateDict = dict[str, Any]


class _RequiredParameter:
    def __repr__(self) -> str:
        return "<required parameter>"


# The default of an option that each group must then set.
required = _RequiredParameter()


def _use_grad_for_differentiable(func: Callable[..., _Loss]) -> Callable[..., _Loss]:
    @functools.wraps(func)
    def step(self: Optimizer, *args: Any, **kwargs: Any) -> _Loss:
        with rtensor.set_grad_enabled(self.defaults["differentiable"]):
            return func(self, *args, **kwargs)

    return step


def _default_to_fused_or_foreach(params: object, differentiable: bool, use_fused: bool = False) -> tuple[bool, bool]:
    """Neither: the `_foreach_` functions are loops here."""
    return False, False


def options_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """The options in the `locals()` of a constructor."""
    return {name: value for name, value in arguments.items() if name not in ("self", "params", "__class__")}


class Optimizer(Hooked):
    """Holds groups of parameters, each with its options, and the state of each parameter. Subclasses define `step`.

    The options `foreach` and `fused` have no effect: on a GPU, a step always takes a few launches for all parameters.
    A CUDA graph can capture a step of `SGD`, or of `Adam` and `AdamW` with `capturable`, once one step has run.
    With `differentiable`, autograd records the step, which then needs parameters that are not leaves.
    A parameter that a group lists twice, such as a tied weight, is kept once.

    Args:
        params: Leaf tensors, `(name, tensor)` pairs, or dicts with those under "params" and options of their own.
        defaults: The options of groups that do not set them.
    """

    _takes_sparse = True
    _resumption: Resumption | None = None
    # Of all optimisers, so that a GradScaler can tell when a step has bypassed it.
    _steps = SimpleNamespace(count=0)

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

    # Optimisers that are modelled on PyTorch's call these three.
    def _accelerator_graph_capture_health_check(self) -> None:
        pass

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check
    _group_tensors_by_device_and_dtype = staticmethod(_group_tensors_by_device_and_dtype)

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

    def _check_betas(self, options: dict[str, Any]) -> None:
        if len(betas := options["betas"]) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{type(self).__name__}: expected betas to be two numbers in [0, 1), got {betas}")

    def _check_parameter(self, param: Tensor) -> None:
        """Raise if the method does not suit it."""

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
            if not (param.is_leaf or param.retains_grad or (self.defaults | param_group).get("differentiable")):
                raise ValueError(f"{who}: expected leaf Tensors, got a non-leaf Tensor")
            self._check_parameter(param)
        named = {isinstance(item, tuple) for item in items}
        named.update("param_names" in group for group in self.param_groups if group["params"])
        if len(named) > 1 and "param_names" not in param_group:
            raise ValueError(f"{who}: expected names for all parameters or for none, got names for some")
        identities = set(map(id, params))
        if any(id(param) in identities for group in self.param_groups for param in group["params"]):
            raise ValueError(f"{who}: some parameters appear in more than one parameter group")
        if unset := [name for name, value in (self.defaults | param_group).items() if value is required]:
            raise ValueError(f"{type(self).__name__}: expected a value for {unset[0]}, got a group without one")
        self._check_options(self.defaults | param_group)

        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        _drop_repeats(param_group)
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
        work = [(group, self._gradients(group)) for group in self.param_groups]  # any refusal comes before any change
        with rtensor.no_grad():
            for group, gradients in work:
                if group.get("differentiable"):
                    with recording():
                        self._update(group, gradients)
                else:
                    rtensor._C._call_queued(True, self._update, (group, gradients), {})
        Optimizer._steps.count += 1
        return loss

    def _can_capture(self, param: Tensor, group: dict[str, Any]) -> bool:
        """Whether every later step of this parameter makes the same calls on its GPU as the next."""
        return False

    def _gradients(self, group: dict[str, Any]) -> Gradients:
        """Each parameter that has a gradient, with it."""
        pairs = [(param, grad) for param in group["params"] if (grad := param.grad) is not None]
        is_captured = pairs and pairs[0][0].is_cuda and rtensor.cuda.is_current_stream_capturing()
        if is_captured and not all(self._can_capture(param, group) for param, _ in pairs):
            raise RuntimeError(
                f"{type(self).__name__}: expected a step that a graph can replay, got one that changes on the "
                "host; use SGD, or Adam or AdamW with capturable=True, and take a step before the capture"
            )
        if not self._takes_sparse:
            for _, grad in pairs:
                if grad.is_sparse:
                    raise RuntimeError(f"{type(self).__name__}: expected dense gradients, got a sparse one")
        if group.get("differentiable") and any(param.is_leaf and param.requires_grad for param, _ in pairs):
            raise RuntimeError(
                f"{type(self).__name__}: expected parameters that a recorded step may write, got a leaf that requires "
                "grad; give it a clone"
            )
        return pairs

    def _update(self, group: dict[str, Any], gradients: Gradients) -> None:
        raise NotImplementedError(f'Optimizer [{type(self).__name__}] is missing the required "step" function')

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with each parameter replaced by its position. Tensors are not copied."""
        self._notify(self._optimizer_state_dict_pre_hooks)
        positions: dict[int, int] = {}
        for position, param in enumerate(param for group in self.param_groups for param in group["params"]):
            positions.setdefault(id(param), position)
        state_dict = {
            "state": {positions[id(key)] if isinstance(key, Tensor) else key: item for key, item in self.state.items()},
            "param_groups": [
                {name: value for name, value in group.items() if name != "params"}
                | {"params": [positions[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._filter(self._optimizer_state_dict_post_hooks, state_dict)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a copy of what `state_dict()` returned. Tensors keep their dtype, on their parameter's device.

        Parameters are matched by position, or by name in a group that has the same names in another order.
        """
        state_dict = self._filter(self._optimizer_load_state_dict_pre_hooks, dict(state_dict))
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        for saved in saved_groups:
            _drop_repeats(saved)
        sizes = [len(group["params"]) for group in self.param_groups]
        saved_sizes = [len(group["params"]) for group in saved_groups]
        if sizes != saved_sizes:
            raise ValueError(f"load_state_dict: expected parameter groups of sizes {sizes}, got {saved_sizes}")
        params: dict[Any, Tensor] = {}
        groups = []
        for group, saved in zip(self.param_groups, saved_groups, strict=True):
            _order_by_name(saved, group.get("param_names", []))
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
        self._resumption = Resumption(is_loaded=True)
        self._adopt_loaded()
        self._notify(self._optimizer_load_state_dict_post_hooks)

    def _adopt_loaded(self) -> None:
        """Suit a state that has just been loaded to this optimiser."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_resumption" and name not in TABLES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Optimisers written for PyTorch extend this."""
        vars(self).update(state)
        for group in state.get("param_groups", ()):
            _drop_repeats(group)
        self._resumption = Resumption(is_loaded=True)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [""] * (number > 0) + [f"Parameter Group {number}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _drop_repeats(group: dict[str, Any]) -> None:
    """Keep the first mention of each parameter, or of each position in a state dict."""
    firsts: dict[int, int] = {}
    for place, param in enumerate(group["params"]):
        firsts.setdefault(param if isinstance(param, int) else id(param), place)
    if len(firsts) < len(group["params"]):
        for key in {"params", "param_names"} & group.keys():
            group[key] = [group[key][place] for place in firsts.values()]


def _order_by_name(saved: dict[str, Any], names: list[str]) -> None:
    positions = dict(zip(saved.get("param_names", ()), saved["params"], strict=False))
    if len(positions) == len(saved["params"]) and positions.keys() == set(names) and names:
        saved.update(params=[positions[name] for name in names], param_names=names)


def _copy_for(param: Tensor, item: Any, name: object = None) -> Any:
    if isinstance(item, Tensor):
        return item.detach().to("cpu" if name == "step" else param.device, copy=True)  # each step reads its count
    if isinstance(item, dict):
        return {key: _copy_for(param, value, key) for key, value in item.items()}
    if type(item) in (list, tuple):
        return type(item)(_copy_for(param, value) for value in item)
    return copy.deepcopy(item)
