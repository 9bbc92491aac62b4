"""One recorded call of a function, and the products of its Jacobian with vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import rtensor
from rtensor import Tensor, autograd
from rtensor.autograd.graph import Node
from rtensor.overrides import TorchFunctionMode
from rtensor.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_map_only, tree_unflatten
from rtensor.utils.weak import WeakIdKeyDictionary


@contextmanager
def _recording() -> Iterator[None]:
    """A transform differentiates whatever mode its caller is in."""
    with rtensor.inference_mode(False), rtensor.enable_grad():
        yield


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _flatten(operation: str, role: str, tree: Any) -> tuple[list[Tensor], TreeSpec]:
    leaves, structure = tree_flatten(tree)
    for leaf in leaves or [None]:
        if not isinstance(leaf, Tensor):
            raise RuntimeError(f"{operation}: expected Tensors as the {role}, got {type(leaf).__name__}")
        if role == "inputs" and not _is_inexact(leaf):
            raise RuntimeError(f"{operation}: expected floating-point or complex inputs, got {leaf.dtype}")
    return leaves, structure


def _leaf(tensor: Tensor) -> Tensor:
    return (tensor.detach().clone() if tensor.is_inference() else tensor.detach()).requires_grad_()


def _nodes(tensors: Sequence[Tensor], ends: Sequence[Tensor] = ()) -> Iterator[Node]:
    """Those of the graph behind `tensors`, short of `ends`."""
    seen = {autograd.graph.get_gradient_edge(end).node for end in ends}
    waiting = [autograd.graph.get_gradient_edge(tensor).node for tensor in tensors if tensor.requires_grad]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            yield node
            waiting += [earlier for earlier, _ in node.next_functions if earlier is not None]


def _pull(outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor], record: bool) -> list[Tensor]:
    """Zeros stand for the gradient of an input that nothing depends on."""
    live = [(output, seed) for output, seed in zip(outputs, seeds, strict=True) if output.requires_grad]
    variables, found = [input for input in inputs if input.requires_grad], {}
    if live and variables:
        roots, gradients = zip(*live, strict=True)
        passed = autograd.grad(roots, variables, gradients, retain_graph=True, create_graph=record, allow_unused=True)
        found = {id(input): got for input, got in zip(variables, passed, strict=True) if got is not None}
    return [found[id(input)] if id(input) in found else rtensor.zeros_like(input) for input in inputs]


class _Unrecorded(TorchFunctionMode):
    """Finds what depends on `inputs` by way of `no_grad`, which stops gradients but must not stop tangents."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self._inputs = {autograd.graph.get_gradient_edge(input).node for input in inputs}
        self.found = WeakIdKeyDictionary()

    def _loses_tangent(self, tensor: Tensor) -> bool:
        if tensor in self.found:
            return True
        return not rtensor.is_grad_enabled() and not self._inputs.isdisjoint(_nodes([tensor]))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name
        if name in ("data", "detach") or name.startswith("new_") or name.endswith("_like"):
            return result
        targets = tree_leaves(args[0] if name == "__setitem__" else result)
        if targets := [leaf for leaf in targets if isinstance(leaf, Tensor) and _is_inexact(leaf)]:
            sources = tree_leaves(args[:1] if name == "to" or name.endswith("_as") else (args, kwargs))
            if any(isinstance(leaf, Tensor) and self._loses_tangent(leaf) for leaf in sources):
                self.found.update((target, None) for target in targets)
        return result


class Recording:
    """`func(*primals)`, called on stand-ins for the primals, so that each level of nesting has its own variables."""

    def __init__(self, operation: str, func: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool) -> None:
        self._operation, was_recording = operation, rtensor.is_grad_enabled()
        given, self.input_structure = _flatten(operation, "inputs", primals)
        with _recording():
            self.inputs = [x.view_as(x) if was_recording and x.requires_grad else _leaf(x) for x in given]
            self._unrecorded = _Unrecorded(self.inputs) if operation in ("jacfwd", "jvp", "linearize") else None
            with self._unrecorded or nullcontext():
                result = func(*tree_unflatten(self.inputs, self.input_structure))
            if has_aux and not (isinstance(result, tuple) and len(result) == 2):
                raise RuntimeError(f"{operation}: expected a pair of results with has_aux, got {type(result).__name__}")
            output, aux = result if has_aux else (result, None)
            self.outputs, self.output_structure = _flatten(operation, "results", output)
            # Whether an outer transform, or `backward`, may differentiate the results.
            self._is_nested = was_recording and (
                any(x.requires_grad for x in given)
                or any(
                    node.name() == "AccumulateGrad"
                    for node in _nodes([leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)], self.inputs)
                )
            )
        self.value, self.aux = tree_map_only(Tensor, lambda x: x if self._is_nested else x.detach(), (output, aux))
        self._transposed: tuple[list[Tensor], list[Tensor]] | None = None

    def _like(self, role: str, tree: Any, tensors: list[Tensor], structure: TreeSpec) -> list[Tensor]:
        leaves, given = _flatten(self._operation, role, tree)
        shapes = [[list(x.shape) for x in each] for each in (tensors, leaves)]
        if given != structure or shapes[0] != shapes[1]:
            wanted, got = f"{shapes[0]} in {structure}", f"{shapes[1]} in {given}"
            raise RuntimeError(f"{self._operation}: expected {role} of the shapes {wanted}, got {got}")
        return leaves

    def _records(self, seeds: Sequence[Tensor]) -> bool:
        return rtensor.is_grad_enabled() and (self._is_nested or any(seed.requires_grad for seed in seeds))

    def backward(self, seeds: Sequence[Tensor]) -> list[Tensor]:
        """For a vector like each output, its product with the Jacobian."""
        return _pull(self.outputs, self.inputs, seeds, self._records(seeds))

    def forward(self, seeds: Sequence[Tensor]) -> list[Tensor]:
        """The Jacobian's product with a vector like each input. `backward` is linear, and this is its gradient."""
        if self._transposed is None:
            with _recording():
                for node in _nodes(self.outputs, self.inputs):
                    if node._handle.context() is not None:  # its backward pass may compute where autograd cannot see
                        raise NotImplementedError(
                            f"{self._operation}: expected built-in operators, got the custom {node.name()}; use vjp"
                        )
                if self._unrecorded and any(output in self._unrecorded.found for output in self.outputs):
                    raise NotImplementedError(
                        f"{self._operation}: expected recorded operations, got a result that depends on the inputs "
                        "through no_grad; remove that block, or detach what should be a constant"
                    )
                # Not zeros, where a rule that splits a gradient by its sign has a kink.
                probes = [rtensor.ones_like(output, requires_grad=_is_inexact(output)) for output in self.outputs]
                self._transposed = _pull(self.outputs, self.inputs, probes, True), probes
        return _pull(*self._transposed, seeds, self._records(seeds))

    def pull_back(self, cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        """`backward` for a tree. The graph is always retained."""
        seeds = self._like("cotangents", cotangents, self.outputs, self.output_structure)
        with rtensor.set_grad_enabled(rtensor.is_grad_enabled() if create_graph is None else create_graph):
            return tree_unflatten(self.backward(seeds), self.input_structure)

    def push_forward(self, *tangents: Any) -> Any:
        """`forward` for trees."""
        seeds = self._like("tangents", tangents, self.inputs, self.input_structure)
        return tree_unflatten(self.forward(seeds), self.output_structure)
