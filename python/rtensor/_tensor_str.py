"""The text of a tensor, and the options that control it."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import rtensor
from rtensor import _layouts

if TYPE_CHECKING:
    from rtensor import Tensor

__all__ = ["set_printoptions", "tensor_repr"]


class _Options:
    def __init__(self, precision: int, threshold: float, edgeitems: int, linewidth: float) -> None:
        self.precision = precision
        self.threshold = threshold
        self.edgeitems = edgeitems
        self.linewidth = linewidth
        self.sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(4, 1000, 3, 80),
    "short": _Options(2, 1000, 2, 80),
    "full": _Options(4, math.inf, 3, 80),
}
PRINT_OPTS = copy.copy(_PROFILES["default"])


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: float | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print.

    Args:
        precision: Digits after the decimal point.
        threshold: A tensor with more elements than this is summarised.
        edgeitems: Elements that a summary shows at each end of each dimension.
        linewidth: Characters in a line.
        profile: "default", "short" or "full". The other arguments apply on top of it.
        sci_mode: Force scientific notation on or off. Any call that omits it goes back to choosing by the values.
    """
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: expected profile to be 'default', 'short' or 'full', got {profile!r}")
    base = PRINT_OPTS if profile is None else _PROFILES[profile]
    options = _Options(
        base.precision if precision is None else _count("precision", precision),
        base.threshold if threshold is None else _limit("threshold", threshold),
        base.edgeitems if edgeitems is None else _count("edgeitems", edgeitems),
        base.linewidth if linewidth is None else _limit("linewidth", linewidth),
    )
    options.sci_mode = sci_mode
    vars(PRINT_OPTS).update(vars(options))


@contextmanager
def printoptions(**kwargs: Any) -> Iterator[None]:
    """`set_printoptions` for the length of a block."""
    before = dict(vars(PRINT_OPTS))
    set_printoptions(**kwargs)
    try:
        yield
    finally:
        vars(PRINT_OPTS).update(before)


def _count(name: str, value: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"set_printoptions: expected {name} to be an int, got {type(value).__name__}")
    if value < 0:
        raise ValueError(f"set_printoptions: expected {name} to be at least 0, got {value}")
    return operator.index(value)


def _limit(name: str, value: float) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"set_printoptions: expected {name} to be a number, got {type(value).__name__}")
    if math.isnan(value):
        raise ValueError(f"set_printoptions: expected {name} to be a number, got nan")
    return float(value)


class _IntegerFormat:
    def __init__(self, values: list[int]) -> None:
        self.width = max((len(str(value)) for value in values), default=1)

    def __call__(self, value: int) -> str:
        return str(value).rjust(self.width)


class _FloatFormat:
    """One notation and one width for all the values. Zeros, infinities and NaNs have no say in either."""

    def __init__(self, values: list[float], options: _Options) -> None:
        values = [value for value in values if value and math.isfinite(value)]
        scientific = options.sci_mode
        if not values:
            scientific = False
        elif scientific is None:
            low, high = min(map(abs, values)), max(map(abs, values))
            scientific = high / low > 1000 or high > 1e8 or low < 1e-4
        if scientific:
            self._spec = f".{options.precision}e"
        elif all(value.is_integer() for value in values):
            self._spec = "#.0f"
        else:
            self._spec = f".{options.precision}f"
        self.width = max((len(format(value, self._spec)) for value in values), default=1)

    def __call__(self, value: float) -> str:
        return format(value, self._spec).rjust(self.width)


class _ComplexFormat:
    def __init__(self, values: list[complex], options: _Options) -> None:
        self._real = _FloatFormat([value.real for value in values], options)
        self._imag = _FloatFormat([value.imag for value in values], options)
        self.width = self._real.width + self._imag.width + 1

    def __call__(self, value: complex) -> str:
        imag = self._imag(value.imag).lstrip()
        return f"{self._real(value.real)}{'' if imag.startswith('-') else '+'}{imag}j"


_Format = _IntegerFormat | _FloatFormat | _ComplexFormat


def _summary(tensor: Tensor, edge: int) -> list[Any]:
    """Nested lists of the elements at the edges, with `...` in place of the rest."""
    size = tensor.shape[0]
    if tensor.dim() == 1:
        row: list[Any] = (
            [*tensor[:edge].tolist(), ..., *tensor[size - edge :].tolist()] if size > 2 * edge else tensor.tolist()
        )
        return row
    shown: list[int | None] = [*range(edge), None, *range(size - edge, size)] if size > 2 * edge else [*range(size)]
    return [... if index is None else _summary(tensor[index], edge) for index in shown]


def _numbers(item: Any) -> Iterator[Any]:
    if isinstance(item, list):
        for child in item:
            yield from _numbers(child)
    elif item is not ...:
        yield item


def _layout(item: Any, dim: int, indent: int, element: _Format, linewidth: float) -> str:
    if item is ...:
        return "..."
    if dim == 0:
        return element(item)
    if dim > 1:
        parts = [_layout(child, dim - 1, indent + 1, element, linewidth) for child in item]
    else:
        gap = " ..." if len(item) > 1 else "..."
        cells = [gap if value is ... else element(value) for value in item]
        per_line = int(max(1, min(len(cells), (linewidth - indent) / (element.width + 2))))
        parts = [", ".join(cells[start : start + per_line]) for start in range(0, len(cells), per_line)]
    separator = "," + "\n" * max(1, dim - 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"


def _contents(tensor: Tensor, indent: int, options: _Options) -> str:
    if tensor.is_meta:
        return "..."
    if tensor.numel() == 0:
        return "[]"
    summarise = tensor.dim() > 0 and tensor.numel() > options.threshold
    shown = _summary(tensor.detach(), options.edgeitems) if summarise else tensor.tolist()
    values = list(_numbers(shown))
    element: _Format
    if tensor.dtype.is_complex:
        element = _ComplexFormat(values, options)
    elif tensor.dtype.is_floating_point:
        element = _FloatFormat(values, options)
    else:
        element = _IntegerFormat(values)
    return _layout(shown, tensor.dim(), indent, element, options.linewidth)


def _body(tensor: Tensor, indent: int, options: _Options) -> str:
    """The values, or the named parts of a sparse tensor."""
    if tensor.is_sparse:
        parts = {"indices": tensor._indices()}
    elif tensor.is_sparse_csr:
        parts = {"crow_indices": tensor.crow_indices(), "col_indices": tensor.col_indices()}
    elif _layouts.is_csc(tensor):
        parts = {"ccol_indices": tensor.ccol_indices(), "row_indices": tensor.row_indices()}
    else:
        plain = tensor.rename(None) if tensor.has_names() else tensor.detach().to_dense()
        return _contents(plain.dequantize() if plain.is_quantized else plain, indent, options)
    lines = []
    for name, part in (parts | {"values": tensor._values()}).items():
        opening, size = f"{name}=tensor(", "" if part.numel() and not part.is_meta else f", size={tuple(part.shape)}"
        lines.append(f"{opening}{_contents(part, indent + len(opening), options)}{size})")
    return f",\n{' ' * indent}".join(lines)


def _tensor_str(self: Tensor, indent: int) -> str:
    return _body(self, indent, copy.copy(PRINT_OPTS))


def _quantization(tensor: Tensor) -> Iterator[str]:
    yield f"quantization_scheme={tensor.qscheme()}"
    if tensor.qscheme() is rtensor.per_tensor_affine:
        yield from (f"scale={tensor.q_scale()}", f"zero_point={tensor.q_zero_point()}")
    else:
        yield from (f"scale={tensor.q_per_channel_scales()}", f"zero_point={tensor.q_per_channel_zero_points()}")
        yield f"axis={tensor.q_per_channel_axis()}"


def _suffixes(tensor: Tensor, options: _Options) -> Iterator[str]:
    if tensor.device.type != "cpu":
        yield f"device='{tensor.device}'"
    default = rtensor.get_default_dtype()
    implied = [default]
    is_sparse = tensor.is_sparse or tensor.is_sparse_csr or _layouts.is_csc(tensor)
    if not tensor.is_meta and (tensor._values().numel() if is_sparse else tensor.numel()):
        implied += [
            rtensor.int64,
            rtensor.bool,
            rtensor.complex128 if default == rtensor.float64 else rtensor.complex64,
        ]
    shape_is_hidden = options.edgeitems == 0 if tensor.numel() else tensor.dim() != 1
    if shape_is_hidden or is_sparse or tensor.is_quantized or tensor.is_meta:
        yield f"size={tuple(tensor.shape)}"
    if is_sparse:
        yield f"nnz={tensor._nnz()}"
    if tensor.dtype not in implied:
        yield f"dtype={tensor.dtype}"
    if tensor.is_quantized:
        yield from _quantization(tensor)
    if tensor._bits:
        yield f"bits={tensor._bits}"
    if tensor.layout is not rtensor.strided:
        yield f"layout={tensor.layout}"
    try:
        node = tensor.grad_fn
    except RuntimeError:
        # A view that was made under no_grad and then written to has no valid history, but must still print.
        yield "grad_fn=<Invalid>"
        return
    if node is not None:
        yield f"grad_fn=<{node.name()}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"
    if rtensor._C._has_tangent(tensor):
        yield f"tangent={rtensor.autograd.forward_ad.unpack_dual(tensor).tangent!r}"


def tensor_repr(tensor: Tensor, name: str | None = None, contents: str | None = None) -> str:
    """The text of `tensor`. It opens with `name`: by default "tensor", or the name of a subclass.

    `contents` stands in for its values.
    """
    if contents is None and rtensor._C._is_batched(tensor):
        return tensor_repr(rtensor._C._across_batch(tensor), "batched")
    if name is None:
        name = "tensor" if type(tensor) is rtensor.Tensor else type(tensor).__name__
    options = copy.copy(PRINT_OPTS)
    indent = len(name) + 1
    text = f"{name}({_body(tensor, indent, options) if contents is None else contents}"
    # PyTorch counts two columns too many until the first break, and the text has to wrap where its text does.
    column = options.linewidth if tensor.is_sparse else len(text) - text.rfind("\n") + 1
    for suffix in [*_suffixes(tensor, options), *[f"names={tensor.names}"] * tensor.has_names()]:
        column += len(suffix) + 2
        if column > options.linewidth:
            text += f",\n{' ' * indent}{suffix}"
            column = indent + len(suffix)
        else:
            text += f", {suffix}"
    return text + ")"
