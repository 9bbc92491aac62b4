"""The methods of `Tensor` that give its dimensions names, or arrange them by name."""

from __future__ import annotations

from rtensor._C import Tensor
from rtensor._dispatch import overridable
from rtensor._tensor import method

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import EllipsisType

    Name = str | None


def split_at_ellipsis(operation: str, names: Sequence[Name | EllipsisType]) -> tuple[list[Name], list[Name] | None]:
    """The names before an ellipsis, and those after it if there is one."""
    parts: list[list[Name]] = [[]]
    for name in names:
        if name is ... or name == "...":
            parts.append([])
        elif name is None or isinstance(name, str):
            parts[-1].append(name)
        else:
            raise TypeError(f"{operation}: expected a str, None or an ellipsis as a name, got {type(name).__name__}")
    if len(parts) > 2:
        raise RuntimeError(f"{operation}: expected at most one ellipsis, got {list(names)}")
    return parts[0], parts[1] if len(parts) > 1 else None


def spelled_out(operation: str, tensor: Tensor, names: Sequence[Name | EllipsisType]) -> list[Name]:
    """Replace an ellipsis with the names that the tensor has in its place."""
    before, after = split_at_ellipsis(operation, names)
    result = before if after is None else [*before, *tensor.names[len(before) : tensor.dim() - len(after)], *after]
    if len(result) != tensor.dim():
        raise RuntimeError(f"{operation}: expected a name for each of {tensor.dim()} dimensions, got {list(names)}")
    return result


def renamed(tensor: Tensor, names: Sequence[Name | EllipsisType], changes: dict[str, Name]) -> list[Name] | None:
    if names and changes:
        raise RuntimeError("rename: expected either all the names or keywords that change some, got both")
    for old in changes.keys() - set(tensor.names):
        raise RuntimeError(f"rename: expected one of the names {list(tensor.names)}, got {old!r}")
    if changes:
        return [name and changes.get(name, name) for name in tensor.names]
    return None if tuple(names) == (None,) else spelled_out("rename", tensor, names)


@method
@overridable
def rename(self: Tensor, /, *names: Name | EllipsisType, **changes: Name) -> Tensor:
    """A view with the given names, with `old="new"` changes, or with `None` alone no names."""
    return self._with_names(renamed(self, names, changes))


@method
@overridable
def rename_(self: Tensor, /, *names: Name | EllipsisType, **changes: Name) -> Tensor:
    """Like `rename`, but changes this tensor's own names."""
    self.names = renamed(self, names, changes)
    return self


@method
@overridable
def refine_names(self: Tensor, *names: Name | EllipsisType) -> Tensor:
    """A view in which unnamed dimensions get names. Those that have one must keep it."""
    refined = spelled_out("refine_names", self, names)
    if any(old not in (None, new) for old, new in zip(self.names, refined, strict=True)):
        raise RuntimeError(f"refine_names: expected names that keep {list(self.names)}, got {refined}")
    return self._with_names(refined)


@method
@overridable
def align_to(self: Tensor, *names: Name | EllipsisType) -> Tensor:
    """A view with its dimensions in the order of `names`, and new ones of size 1. An ellipsis stands for the rest."""
    before, after = split_at_ellipsis("align_to", names)
    listed, own = before + (after or []), self.names
    rest = [dim for dim, name in enumerate(own) if name is None or name not in listed]
    if (rest and after is None) or (None in listed and after is not None):
        raise RuntimeError(f"align_to: expected an order that names each of {list(own)}, got {list(names)}")
    sources = [own.index(name) if name and name in own else None for name in listed]
    sources[len(before) : len(before)] = rest
    view = self._with_names(None).permute([dim for dim in sources if dim is not None])
    view = view[tuple(None if dim is None else slice(None) for dim in sources)]
    return view._with_names([*before, *(own[dim] for dim in rest), *(after or [])])


@method
@overridable
def align_as(self: Tensor, other: Tensor) -> Tensor:
    """A view whose dimensions are in the order of the names of `other`."""
    if not isinstance(other, Tensor):
        raise TypeError(f"align_as: expected a Tensor, got {type(other).__name__}")
    return self.align_to(*other.names)
