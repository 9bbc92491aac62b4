"""Running the graph backwards."""

from collections.abc import Iterable
from typing import Any

from rtensor import _C
from rtensor._C import Tensor
from rtensor._dispatch import handle_torch_function
from rtensor._grad_mode import set_grad_enabled
from rtensor._ops import zeros_like
from rtensor.autograd import _endings
from rtensor.autograd._running import Batch
from rtensor.autograd.graph import GradientEdge

_Tensors = Tensor | GradientEdge | Iterable[Tensor | GradientEdge]
_Gradients = Tensor | Iterable[Tensor | None] | None
_SINGLE = (Tensor, GradientEdge)


def _tensor_of(operation: str, name: str, item: object) -> Tensor:
    if isinstance(item, GradientEdge):
        if item.ownership_token is None:
            raise TypeError(f"{operation}: expected an edge from get_gradient_edge, got one made by hand")
        return item.ownership_token
    if not isinstance(item, Tensor):
        raise TypeError(f"{operation}: expected {name} to be a Tensor or several, got {type(item).__name__}")
    return item


def _listed(operation: str, name: str, tensors: _Tensors) -> list[Tensor]:
    # The usual types are told apart first, since asking an abstract class costs as much as a small operator.
    listed: list[Any]
    if type(tensors) is Tensor:
        return [tensors]
    if type(tensors) is list or type(tensors) is tuple:
        listed = list(tensors)
    else:
        listed = list(tensors) if isinstance(tensors, Iterable) and not isinstance(tensors, _SINGLE) else [tensors]
    for item in listed:
        if not isinstance(item, Tensor):
            return [_tensor_of(operation, name, given) for given in listed]
    return listed


def _roots(operation: str, outputs: list[Tensor], gradients: _Gradients) -> list[tuple[Tensor, Tensor | None]]:
    if gradients is None:
        return [(output, None) for output in outputs]
    given: list[Any]
    if type(gradients) is list or type(gradients) is tuple:
        given = list(gradients)
    else:
        given = [gradients] if isinstance(gradients, Tensor) or not isinstance(gradients, Iterable) else list(gradients)
    for gradient in given:
        if gradient is not None and not isinstance(gradient, Tensor):
            _tensor_of(operation, "the gradients", gradient)
    if len(given) != len(outputs):
        raise RuntimeError(f"{operation}: expected a gradient for each of {len(outputs)} outputs, got {len(given)}")
    return [(outputs[0], given[0])] if len(given) == 1 else list(zip(outputs, given, strict=True))


def _backward_with_endings(*arguments: Any) -> None:
    with _endings.collecting():
        _C._backward(*arguments)


def backward(
    tensors: _Tensors,
    grad_tensors: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: _Tensors | None = None,
) -> None:
    """Add the gradients of `tensors` to the `grad` of `inputs`, or of every leaf that they depend on.

    Args:
        tensors: What to differentiate.
        grad_tensors: The gradient of each. A real tensor with one element needs none.
        retain_graph: Keep the saved values for another pass. By default, the same as `create_graph`.
        create_graph: Record the pass itself, for higher derivatives.
        inputs: The only tensors whose `grad` is updated.
    """
    wanted = [] if inputs is None else _listed("backward", "inputs", inputs)
    if inputs is not None and not wanted:
        raise RuntimeError("backward: expected at least one of inputs, got none")
    outputs = _listed("backward", "the outputs", tensors)
    if _C._is_overridden(outputs, wanted):
        options = {"grad_tensors": grad_tensors, "retain_graph": retain_graph, "create_graph": create_graph}
        handle_torch_function(backward, outputs + wanted, tuple(outputs), **options, inputs=tuple(wanted) or None)
        return
    retain = create_graph if retain_graph is None else retain_graph
    run = _backward_with_endings if _endings.owners else _C._backward
    _endings.run_pass(run, _roots("backward", outputs, grad_tensors), wanted, bool(retain), bool(create_graph))


def _batched_grad(
    roots: list[tuple[Tensor, Tensor | None]], inputs: list[Tensor], retain: bool, create: bool, allow_unused: bool
) -> tuple[Any, ...]:
    sizes = {len(batch) if batch.dim() else -1 for _, batch in roots if batch is not None}
    if len(sizes) != 1 or -1 in sizes:
        shapes = [None if batch is None else list(batch.shape) for _, batch in roots]
        raise RuntimeError(f"grad: expected batched grad_outputs of one first size, got the shapes {shapes}")
    with Batch(sizes.pop(), "same") as level, set_grad_enabled(create):
        samples = [(output, None if batch is None else level.batch(batch, 0)) for output, batch in roots]
        found = _C._grad(samples, inputs, retain, create, allow_unused)
        return tuple(None if gradient is None else level.unbatch(gradient, 0) for gradient in found)


def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """The gradient of `outputs` with respect to each of `inputs`. No leaf's `grad` changes.

    Args:
        outputs: What to differentiate.
        inputs: The tensors whose gradients are returned.
        grad_outputs: The gradient of each output. A real tensor with one element needs none.
        retain_graph: Keep the saved values for another pass. By default, the same as `create_graph`.
        create_graph: Record the pass itself, for higher derivatives.
        only_inputs: Has no effect, as in PyTorch. Many gradient penalties pass it.
        allow_unused: Give None for an input that the outputs do not depend on, instead of raising.
        is_grads_batched: `grad_outputs` and the results have a first dimension more, and one pass serves it all.
        materialize_grads: Give zeros for such an input.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: expected allow_unused to be True or None with materialize_grads, got False")
    outputs, inputs = _listed("grad", "the outputs", outputs), _listed("grad", "inputs", inputs)
    if _C._is_overridden(outputs, inputs):
        options = {"grad_outputs": grad_outputs, "retain_graph": retain_graph, "create_graph": create_graph}
        options |= {"only_inputs": only_inputs, "allow_unused": allow_unused, "materialize_grads": materialize_grads}
        options |= {"is_grads_batched": is_grads_batched}
        return tuple(handle_torch_function(grad, outputs + inputs, tuple(outputs), tuple(inputs), **options))
    roots = _roots("grad", outputs, grad_outputs)
    retain = create_graph if retain_graph is None else retain_graph
    run = _batched_grad if is_grads_batched else _C._grad
    may_be_unused = bool(allow_unused or materialize_grads)
    found: tuple[Tensor, ...] = _endings.run_pass(run, roots, inputs, bool(retain), bool(create_graph), may_be_unused)
    if not materialize_grads:
        return found
    pairs = zip(found, inputs, strict=True)
    batch = [len(given) for _, given in roots if given is not None][:is_grads_batched]
    return tuple(
        zeros_like(input.expand(*batch, *input.shape) if batch else input, requires_grad=create_graph)
        if got is None
        else got
        for got, input in pairs
    )
