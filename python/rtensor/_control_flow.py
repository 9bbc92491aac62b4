"""Branches and loops as functions. Operations run eagerly, so these are Python's own."""

from collections.abc import Callable, Sequence
from typing import Any

from rtensor._C import Tensor


def _truth(operation: str, condition: object) -> bool:
    if not (condition.numel() == 1 if isinstance(condition, Tensor) else isinstance(condition, int | float)):
        got = (
            f"a tensor of shape {list(condition.shape)}" if isinstance(condition, Tensor) else type(condition).__name__
        )
        raise RuntimeError(f"{operation}: expected a bool or a tensor of one element as the condition, got {got}")
    return bool(condition)


def _operands(operation: str, operands: object) -> tuple[Any, ...]:
    if not isinstance(operands, list | tuple):
        raise RuntimeError(f"{operation}: expected a tuple or list of operands, got {type(operands).__name__}")
    return tuple(operands)


def cond(
    pred: float | Tensor, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()
) -> Any:
    """`true_fn(*operands)` if `pred` holds, and otherwise `false_fn(*operands)`."""
    return (true_fn if _truth("cond", pred) else false_fn)(*_operands("cond", operands))


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]) -> Any:
    """Replace the values by `body_fn(*values)` for as long as `cond_fn(*values)` holds, and return the last ones."""
    values = _operands("while_loop", carried_inputs)
    while _truth("while_loop", cond_fn(*values)):
        result = body_fn(*values)
        values = (result,) if isinstance(result, Tensor) else _operands("while_loop", result)
    return values
