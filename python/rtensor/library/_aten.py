"""ATen's names for the overloads of the table. `scripts/list_aten_names.py` describes the list that this reads."""

from __future__ import annotations

import numbers
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import rtensor
from rtensor import _C, _assertions, _aten_names, _foreach
from rtensor._C import Tensor
from rtensor.library._operators import OpOverload
from rtensor.library._schema import Misfit

if TYPE_CHECKING:
    from rtensor._C import _Entry, _Overload

_LISTS = list, tuple
_CLASSES: dict[str, Any] = {
    "t": Tensor,
    "T": _LISTS,
    "n": numbers.Number,
    "f": numbers.Real,
    "i": numbers.Integral,
    "I": (*_LISTS, numbers.Integral),
    "b": (bool, int),
    "s": str,
    "d": _C.dtype,
    "o": object,
}
# The kinds of the table's parameters that each letter can be passed to.
_KINDS = {
    "t": {"Tensor", "Operand"},
    "T": {"Tensors"},
    "n": {"Number", "Operand", "Float", "Int"},
    "f": {"Float", "Number", "Operand"},
    "i": {"Int", "Dim", "Ints", "Dims", "Number", "Operand"},
    "I": {"Ints", "IntList", "Dims", "Sizes"},
    "b": {"Bool"},
    "s": {"Str"},
    "d": {"DType"},
    "o": {"Floats", "Bools", "Device", "Layout", "MemoryFormat", "Generator", "Storage", "Number"},
}
_REDUCTIONS = {0: "none", 1: "mean", 2: "sum"}


class _Parameter(NamedTuple):
    name: str
    letter: str
    is_optional: bool
    has_default: bool
    is_keyword: bool

    @staticmethod
    def parse(word: str) -> _Parameter:
        name, _, code = word.partition(":")
        return _Parameter(name, code[0], "?" in code, "=" in code, "*" in code)


def _pair_up(parameters: list[_Parameter], row: _Overload) -> dict[str, str] | None:
    """The row's name for each of ATen's parameters, if the row does the same job."""
    own = {param.name: param for param in row.params if param.name != "out"}
    names, places, pairs = {parameter.name for parameter in parameters}, list(own), {}
    for place, (name, letter, _, has_default, _) in enumerate(parameters):
        # A parameter may have another name in the same place, as `self` does.
        match = name if name in own else places[place] if place < len(places) and places[place] not in names else None
        if match and (own[match].kind in _KINDS[letter] or (name, own[match].kind) == ("reduction", "Str")):
            pairs[name] = match
        elif not has_default:
            return None
    is_complete = all(name in pairs.values() or param.default is not None for name, param in own.items())
    return pairs if is_complete else None


class _Target(NamedTuple):
    """What serves an overload."""

    function: Callable[..., Any]
    pairs: dict[str, str]
    row: _Overload | None = None
    receiver: str | None = None


def _slice(self: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    self.size(dim)  # which checks it
    if step <= 0:
        raise RuntimeError(f"slice: expected a positive step, got {step}")
    return self[(*[slice(None)] * (dim % self.ndim), slice(start, end, step))]


def _index(self: Tensor, indices: list[Tensor | None]) -> Tensor:
    return self[tuple(slice(None) if index is None else index for index in indices)]


def _to_copy(self: Tensor, layout: _C.layout | None = None, pin_memory: bool | None = None, **options: Any) -> Tensor:
    if layout not in (None, self.layout):
        raise RuntimeError(f"_to_copy: expected the tensor's own layout, {self.layout}, got {layout}")
    copy: Tensor = self.to(**options, copy=True)
    return copy.pin_memory() if pin_memory else copy


def _convolution(benchmark: bool, deterministic: bool, cudnn_enabled: bool, allow_tf32: bool, **rest: Any) -> Tensor:
    """The four switches choose among kernels."""
    return rtensor.convolution(**rest)


def _sparse_mm_reduce(self: Tensor, other: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    """The second result is what PyTorch's backward pass would read. Ours needs nothing."""
    return rtensor.sparse.mm(self, other, reduce), other.new_empty(0, dtype=_C.int64)


def _over_lists(function: Callable[..., Any], parameters: list[_Parameter]) -> Callable[..., Any]:
    """A `_foreach_` function knows only its options by ATen's names, and returns its list if it works in place."""

    def call(**bound: Any) -> list[Tensor] | None:
        operands = [bound.pop(each.name) for each in parameters if not each.has_default]
        results = function(*operands, **bound)
        return None if function.__name__.endswith("_") else list(results)

    return call


# These have no row, and take ATen's own parameters.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "slice.Tensor": _slice,
    "index.Tensor": _index,
    "embedding": _aten_names.embedding,
    "alias": lambda self: self.view_as(self),
    "sym_constrain_range": _assertions.sym_constrain_range,
    "sym_constrain_range_for_size": _assertions.sym_constrain_range_for_size,
    "_assert_async": lambda self: _assertions._assert_async(self),
    "_assert_async.msg": lambda self, assert_msg: _assertions._assert_async(self, assert_msg),
    "_assert_scalar": _assertions._assert_scalar,
    "_assert_tensor_metadata": _assertions._assert_tensor_metadata,
    "_convolution": _convolution,
    "_local_scalar_dense": lambda self: self.item(),
    "_log_softmax": lambda self, dim, half_to_float: self.log_softmax(dim, _C.float32 if half_to_float else None),
    "_pin_memory": lambda self: self.pin_memory(),
    "_softmax": lambda self, dim, half_to_float: self.softmax(dim, _C.float32 if half_to_float else None),
    "_sparse_addmm": lambda self, mat1, mat2, **scales: rtensor.sparse.addmm(self, mat1, mat2, **scales),
    "_sparse_mm_reduce_impl": _sparse_mm_reduce,
    "_to_copy": _to_copy,
    "_unsafe_view": lambda self, size: self.view(size),
}
# Where ATen's operator is the Python function with certain options.
_OPTIONS = {
    **{f"adaptive_max_pool{count}d": {"return_indices": True} for count in (1, 2, 3)},
    "stft": {"center": False},
}
# These return more than the Python function of their name does.
_DIFFERENT = {"unique_consecutive", "unique_consecutive.out", "embedding_bag", "embedding_bag.padding_idx"}


class _Builtin(OpOverload):
    def __init__(self, name: str, parameters: list[_Parameter], outputs: list[str], target: _Target) -> None:
        super().__init__("aten", *name.partition(".")[::2])
        self._parameters, self._outputs, self._options = parameters, outputs, _OPTIONS.get(name, {})
        self._function, self._pairs, row, self._receiver = target
        own = row.params if row else []
        self._defaulted = {param.name for param in own if param.default is not None and not param.optional}
        self._names_reduction = any((param.name, param.kind) == ("reduction", "Str") for param in own)
        self._returns_list = row is not None and row.returns == "tuple[Tensor, ...]" and not self._options

    def _misfit(self, got: str) -> Misfit:
        names = ", ".join([parameter.name for parameter in self._parameters] + self._outputs)
        return Misfit(f"{self}: expected ({names}), got {got}")

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], is_exact: bool) -> dict[str, Any]:
        positional = [parameter.name for parameter in self._parameters if not parameter.is_keyword]
        given = dict(zip(positional, args, strict=False))
        if len(args) > len(positional) or given.keys() & kwargs.keys():
            raise self._misfit(f"{len(args)} arguments by position, and the keywords {list(kwargs)}")
        given, bound = given | kwargs, dict[str, Any](self._options)
        for name, letter, is_optional, has_default, _ in self._parameters:
            if name not in given:
                if has_default:
                    continue
                raise self._misfit(f"no {name!r}")
            value, own = given.pop(name), self._pairs.get(name)
            is_loose = not is_exact and letter in "tnf" and isinstance(value, numbers.Number | Tensor)
            if not (isinstance(value, _CLASSES[letter]) or (value is None and is_optional) or is_loose):
                raise self._misfit(f"{type(value).__name__} for {name!r}")
            if own is None and value is not None and value is not False:
                raise self._misfit(f"a value for {name!r}, which rtensor's operator does not have")
            if own is not None and not (value is None and own in self._defaulted):
                bound[own] = bool(value) if letter == "b" and value is not None else value
                if name == "reduction" and self._names_reduction:
                    bound[own] = _REDUCTIONS.get(value, value)
        if given.keys() != set(self._outputs):
            raise self._misfit(f"the keywords {list(kwargs)}")
        if outputs := tuple(given[name] for name in self._outputs):
            bound["out"] = outputs if len(outputs) > 1 else outputs[0]
        return bound

    def _run(self, bound: dict[str, Any]) -> Any:
        result = self._function(bound.pop(self._receiver), **bound) if self._receiver else self._function(**bound)
        if isinstance(result, tuple):
            return list(result) if self._returns_list else tuple(result)
        return result


def _spellings() -> dict[str, list[tuple[_Entry, Callable[..., Any]]]]:
    """By ATen's name: the top-level function first, since `nn.functional` has defaults of its own."""
    found, functions = defaultdict(list), dict[str, Any]()
    for entry in sorted(_C._table(), key=lambda entry: (entry.module != "", entry.form)):
        if entry.form == "method":
            found[entry.name].append((entry, getattr(Tensor, entry.name)))
        elif entry.form == "function":
            if entry.module not in functions:
                functions[entry.module] = _C._functions(entry.module)
            prefix = "" if entry.module in ("", "nn.functional") else f"{entry.module}_"
            found[prefix + entry.name].append((entry, functions[entry.module][entry.name]))
    return found


def overloads() -> Iterator[OpOverload]:
    """Each of ATen's overloads that a row of the table can serve."""
    spellings = _spellings()
    for line in files("rtensor.library").joinpath("aten_names.txt").read_text().splitlines():
        name, *words = line.split()
        parameters = [_Parameter.parse(word) for word in words if ":" in word]
        outputs = [word for word in words if ":" not in word]
        listwise = None if outputs else _foreach.FUNCTIONS.get(name.partition(".")[0])
        if function := _over_lists(listwise, parameters) if listwise else _COMPOSED.get(name):
            yield _Builtin(name, parameters, [], _Target(function, {each.name: each.name for each in parameters}))
            continue
        targets = [
            _Target(function, pairs, row, row.params[0].name if entry.form == "method" else None)
            for entry, function in spellings.get(name.partition(".")[0], ())
            for row in entry.overloads
            if (row.takes_out or not outputs) and (pairs := _pair_up(parameters, row)) is not None
            if _OPTIONS.get(name, {}).keys() <= {param.name for param in row.params}
        ]
        if targets and name not in _DIFFERENT:
            yield _Builtin(name, parameters, outputs, max(targets, key=lambda target: len(target.pairs)))
