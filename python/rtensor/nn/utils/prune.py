"""Setting some of a parameter's entries to zero, and keeping them there.

A pruned `weight` is computed before each call, from the parameter `weight_orig` and the buffer `weight_mask`.
An `amount` is a count if it is an integer, and otherwise a fraction of what is not pruned yet.
"""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.nn.modules._hooks import WeightHook
from rtensor.nn.modules.module import Module
from rtensor.nn.utils._weight_norms import M, as_rows, parameter_of

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]


def _validate_pruning_amount_init(amount: float) -> None:
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"prune: expected amount to be an int or a float, got {type(amount).__name__}")
    if not (amount >= 0 and (isinstance(amount, numbers.Integral) or amount <= 1)):
        raise ValueError(f"prune: expected amount to be a count, or a fraction from 0 to 1, got {amount}")


def _compute_nparams_toprune(amount: float, tensor_size: int) -> int:
    return int(amount) if isinstance(amount, numbers.Integral) else round(amount * tensor_size)


def _validate_pruning_amount(amount: float, tensor_size: int) -> None:
    if isinstance(amount, numbers.Integral) and amount > tensor_size:
        raise ValueError(f"prune: expected an amount of at most the {tensor_size} that are left, got {amount}")


def _check_shape(name: str, tensor: Tensor, like: Tensor) -> None:
    if tensor.shape != like.shape:
        raise AssertionError(f"prune: expected {name} of shape {list(like.shape)}, got {list(tensor.shape)}")


def _key_of(module: Module, name: str) -> int | None:
    hooks = module._forward_pre_hooks.items()
    return next((key for key, hook in hooks if isinstance(hook, BasePruningMethod) and hook.name == name), None)


class BasePruningMethod(WeightHook, ABC):
    """A way to choose entries. A subclass defines `compute_mask`, and sets `PRUNING_TYPE` to say what it is shown.

    When pruning again, an "unstructured" method sees the remaining entries, a "structured" one the remaining slices
    along its `dim`, and a "global" one everything.
    """

    PRUNING_TYPE: str
    _tensor_name: str

    @property
    def name(self) -> str:  # type: ignore[override]
        """The name of the pruned tensor."""
        return self._tensor_name

    def __call__(self, module: Module, inputs: object = None) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros also where this method prunes a tensor whose importances are `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        """The module's pruned tensor."""
        original: Tensor = getattr(module, f"{self._tensor_name}_orig")
        mask: Tensor = getattr(module, f"{self._tensor_name}_mask")
        return original * mask.to(original.dtype)

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prune a parameter with `cls(*args, **kwargs)`, on top of any earlier pruning. Returns the hook."""
        method = cls(*args, **kwargs)
        method._tensor_name = name
        if (key := _key_of(module, name)) is None:
            tensor: Tensor = parameter_of("prune", module, name)
            mask = rtensor.ones_like(tensor)
        else:
            earlier: Any = module._forward_pre_hooks[key]
            tensor, mask = earlier.apply_mask(module), getattr(module, f"{name}_mask").clone()
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
        if importance_scores is not None:
            _check_shape("importance_scores", importance_scores, tensor)
        mask = method.compute_mask((tensor if importance_scores is None else importance_scores).detach(), mask)
        _check_shape("a mask", mask, tensor)
        module.register_buffer(f"{name}_mask", mask)
        if key is None:
            module.register_parameter(f"{name}_orig", module._parameters[name])
            delattr(module, name)
            module.register_forward_pre_hook(method)
        else:
            module._forward_pre_hooks[key] = method
        method(module)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of `t`."""
        scores = t if importance_scores is None else importance_scores
        _check_shape("importance_scores", scores, t)
        return t * self.compute_mask(scores, rtensor.ones_like(t) if default_mask is None else default_mask)

    def remove(self, module: Module) -> None:
        """Make the pruned tensor a parameter again, with its zeros. `prune.remove` also takes off the hook."""
        name = self._tensor_name
        parameter = getattr(module, f"{name}_orig")
        parameter.data = self.apply_mask(module).detach()
        for suffix in ("orig", "mask"):
            delattr(module, f"{name}_{suffix}")
        setattr(module, name, parameter)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Append a method, which must be for the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"PruningContainer: expected a BasePruningMethod, got {type(method).__name__}")
        if hasattr(method, "_tensor_name") and vars(self).setdefault("_tensor_name", method.name) != method.name:
            raise ValueError(f"PruningContainer: expected a method for {self.name!r}, got one for {method.name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Apply the last method to what `default_mask` has left."""
        method: Any = self[-1]
        mask = default_mask.to(t.dtype, copy=True)
        left: Any
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = [slice(None)] * t.dim()
            left[method.dim] = (as_rows(mask, method.dim) != 0).any(1)
            left = tuple(left)
        elif method.PRUNING_TYPE == "global":
            left = ...
        else:
            raise ValueError(
                f"prune: expected the type 'unstructured', 'structured' or 'global', got {method.PRUNING_TYPE!r}"
            )
        mask[left] = method.compute_mask(t[left], default_mask=mask[left]).to(mask.dtype)
        return mask


class Identity(BasePruningMethod):
    """Prunes nothing, but gives the tensor a mask."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` itself."""
        return default_mask


class _ByAmount(BasePruningMethod):
    def __init__(self, amount: float) -> None:
        _validate_pruning_amount_init(amount)
        self.amount = amount

    def _count(self, size: int) -> int:
        _validate_pruning_amount(self.amount, size)
        return _compute_nparams_toprune(self.amount, size)


class _Unstructured(_ByAmount):
    PRUNING_TYPE = "unstructured"

    @abstractmethod
    def _chosen(self, entries: Tensor, count: int) -> Tensor: ...

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros at `amount` entries."""
        mask = default_mask.clone(memory_format=rtensor.contiguous_format)
        if count := self._count(t.numel()):
            mask.view(-1)[self._chosen(t.reshape(-1), count)] = 0
        return mask


class RandomUnstructured(_Unstructured):
    """Prunes entries at random."""

    def _chosen(self, entries: Tensor, count: int) -> Tensor:
        return rtensor.rand_like(entries).topk(count).indices


class L1Unstructured(_Unstructured):
    """Prunes the entries of least magnitude."""

    def _chosen(self, entries: Tensor, count: int) -> Tensor:
        return entries.abs().topk(count, largest=False).indices


class _Structured(_ByAmount):
    PRUNING_TYPE = "structured"
    dim: int

    @abstractmethod
    def _chosen(self, rows: Tensor, count: int) -> Tensor: ...

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros in `amount` slices along `dim`."""
        if t.dim() < 2:
            raise ValueError(f"prune: expected a tensor with at least 2 dimensions to prune slices of, got {t.dim()}")
        if not (count := self._count(t.size(self.dim))):
            return default_mask
        return default_mask.index_fill(self.dim, self._chosen(as_rows(t, self.dim), count).to(t.device), 0)


class RandomStructured(_Structured):
    """Prunes slices along `dim` at random."""

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def _chosen(self, rows: Tensor, count: int) -> Tensor:
        return rtensor.rand(len(rows)).topk(count, largest=False).indices


class LnStructured(_Structured):
    """Prunes the slices along `dim` whose norms of order `n` are least."""

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros in `amount` slices along `dim`."""
        if self.n == "nuc" and t.dim() == 3:  # the one norm that depends on a slice's shape
            t = rtensor.linalg.svdvals(t.movedim(self.dim, 0)).unsqueeze(-1).movedim(0, self.dim)
        elif self.n == "nuc":
            raise RuntimeError(f"prune: expected a tensor with 3 dimensions for the nuclear norm, got {t.dim()}")
        return super().compute_mask(t, default_mask)

    def _chosen(self, rows: Tensor, count: int) -> Tensor:
        order = {"fro": 2, "nuc": 1}.get(self.n, self.n) if isinstance(self.n, str) else self.n
        return rtensor.linalg.vector_norm(rows, float(order), dim=1).topk(count, largest=False).indices


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The product of the two masks."""
        _check_shape("a mask", self.mask, default_mask)
        return default_mask * self.mask.to(default_mask.dtype)


def identity(module: M, name: str) -> M:
    """Give a parameter a mask of ones."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: M, name: str, amount: float) -> M:
    """Prune `amount` of a parameter's entries, at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: M, name: str, amount: float, importance_scores: Tensor | None = None) -> M:
    """Prune the `amount` entries of a parameter whose values, or `importance_scores`, are least in magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: M, name: str, amount: float, dim: int) -> M:
    """Prune `amount` of a parameter's slices along `dim`, at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: M, name: str, amount: float, n: float | str, dim: int, importance_scores: Tensor | None = None
) -> M:
    """Prune the `amount` slices along `dim` whose values, or `importance_scores`, have the least norms of order `n`."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: M, name: str, mask: Tensor) -> M:
    """Prune a parameter where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune pairs of a module and a name as if they were one tensor, with `pruning_method(**kwargs)`."""
    pairs, method = list(parameters), pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: expected an 'unstructured' method, got a {method.PRUNING_TYPE!r} one")
    if not isinstance(importance_scores, Mapping | None):
        raise TypeError(f"global_unstructured: expected a dict of scores, got {type(importance_scores).__name__}")
    scores, masks = [], []
    for module, name in pairs:
        hook: Any = None if (key := _key_of(module, name)) is None else module._forward_pre_hooks[key]
        tensor = parameter_of("global_unstructured", module, name) if hook is None else hook.apply_mask(module)
        scores.append((importance_scores or {}).get((module, name), tensor).detach())
        _check_shape("importance_scores", scores[-1], tensor)
        masks.append(rtensor.ones_like(tensor) if hook is None else getattr(module, f"{name}_mask"))
    joint = PruningContainer(method).compute_mask(*(rtensor.cat([x.flatten() for x in xs]) for xs in (scores, masks)))
    for (module, name), part, mask in zip(pairs, joint.split([x.numel() for x in masks]), masks, strict=True):
        custom_from_mask(module, name, part.view(mask.shape))


def remove(module: M, name: str) -> M:
    """Make a pruned tensor an ordinary parameter again, with its zeros."""
    if (key := _key_of(module, name)) is None:
        raise ValueError(f"prune.remove: expected a tensor that has been pruned, got {name!r}")
    hook: Any = module._forward_pre_hooks.pop(key)
    hook.remove(module)
    return module


def is_pruned(module: Module) -> bool:
    """Whether the module or any of its descendants has a pruned tensor."""
    return any(
        isinstance(hook, BasePruningMethod) for part in module.modules() for hook in part._forward_pre_hooks.values()
    )
