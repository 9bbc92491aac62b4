"""Forward-mode differentiation: dual tensors, whose tangents every operator carries along."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rtensor import _C
from rtensor._C import Tensor
from rtensor.autograd._running import this_thread

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    """A tensor's value, and its tangent if it has one."""

    primal: Tensor
    tangent: Tensor | None


def _levels() -> list[_C._DualLevel]:
    return [transform for transform in this_thread.transforms if isinstance(transform, _C._DualLevel)]


def _level(operation: str, number: int | None) -> _C._DualLevel:
    if not (levels := _levels()):
        raise RuntimeError(f"{operation}: expected a call inside `with dual_level():`, got one outside")
    if number is not None and number not in range(len(levels)):
        raise RuntimeError(f"{operation}: expected a level below {len(levels)}, got {number}")
    return levels[-1 if number is None else number]


def _enter(is_recorded: bool) -> _C._DualLevel:
    this_thread.transforms.append(level := _C._DualLevel(is_recorded))
    return level


def _exit(level: _C._DualLevel) -> None:
    level.close()
    del this_thread.transforms[this_thread.transforms.index(level) :]


def enter_dual_level() -> int:
    """Open a level on this thread, and return its number. `dual_level` also closes it."""
    _enter(False)
    return len(_levels()) - 1


def exit_dual_level(*, level: int | None = None) -> None:
    """Close a level, by default the innermost, with those inside it, and drop their tangents."""
    _exit(_level("exit_dual_level", level))


@contextmanager
def dual_level() -> Iterator[int]:
    """A block or function in which tensors may have tangents. They lose them at its end."""
    number = enter_dual_level()
    try:
        yield number
    finally:
        exit_dual_level(level=number)


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A tensor that shares the memory of `tensor`, and has this tangent."""
    for name, given in ("primal", tensor), ("tangent", tangent):
        if not isinstance(given, Tensor):
            raise TypeError(f"make_dual: expected a Tensor as the {name}, got {type(given).__name__}")
        if not (given.is_floating_point() or given.is_complex()):
            raise ValueError(f"make_dual: expected a floating-point or complex {name}, got {given.dtype}")
    return _level("make_dual", level).make_dual(tensor, tangent)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The tensor without its tangent, and that tangent or None."""
    if not _levels() or (tangent := (chosen := _level("unpack_dual", level)).tangent(tensor)) is None:
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(chosen.primal(tensor), tangent)


@contextmanager
def _set_fwd_grad_enabled(mode: bool) -> Iterator[None]:
    former = _C._set_forward_levels((1 << len(_levels())) - 1 if mode else 0)
    try:
        yield
    finally:
        _C._set_forward_levels(former)
