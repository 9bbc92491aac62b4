"""The rules that choose an overload for a call.

The native entry point asks `resolve` once for each shape of call, and remembers the answer. A shape is the names of
the keywords and a tag for each argument (see `crates/py/src/call/tag.rs`), so no rule may look at a value.

Among the overloads that accept a call, the one whose conversions cost least wins, and then the first in the table.
"""

from __future__ import annotations

from rtensor import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rtensor._C import _Entry, _Overload, _Param

# Taking a tensor for a number outweighs all else. That lets a choice which needs none hold for every kind of tensor.
WIDENED, LISTED, UNWRAPPED = 1, 100, 100_000

_TENSORS = dict.fromkeys(["Tensor", "IntTensor", "RealTensor", "ComplexTensor"], 0)
_NUMBERS = dict.fromkeys(["Bool", "Int", "Float", "Complex"], WIDENED)
_INT = {"Int": 0, "IntTensor": UNWRAPPED}
_FLOAT = {"Float": 0, "Int": WIDENED, "Bool": 2 * WIDENED, "IntTensor": UNWRAPPED, "RealTensor": UNWRAPPED}
_INTS = {"Ints": 0, "Empty": 0, "Tensors": UNWRAPPED} | {tag: cost + LISTED for tag, cost in _INT.items()}
_NAMES = {"Names": 0, "Empty": 0, "Str": LISTED}

# For each kind of parameter, the tags that it accepts and what each costs. NumPy scalars are tagged as numbers.
COSTS = {
    "Tensor": _TENSORS,
    "Tensors": {"Tensors": 0, "Empty": 0},
    "Operand": _TENSORS | _NUMBERS,
    "Number": _NUMBERS | dict.fromkeys(["IntTensor", "RealTensor", "ComplexTensor"], UNWRAPPED + WIDENED),
    "Int": _INT,
    "Ints": _INTS,
    "IntList": {tag: cost for tag, cost in _INTS.items() if tag not in _INT},
    "NamedSizes": {"Pairs": 0},
    "Sizes": _INTS | {"Names": 0},
    "IntLists": {"Pairs": 0},
    "Dim": _INT | {"Str": WIDENED},
    "Dims": _INTS | {"Names": WIDENED, "Str": LISTED + WIDENED},
    "Float": _FLOAT,
    "Floats": {"Floats": 0, "Empty": 0, "Ints": WIDENED, "Float": LISTED, "Int": LISTED + WIDENED},
    "Bool": {"Bool": 0},
    "Bools": {"Bools": 0, "Empty": 0},
    "Str": {"Str": 0},
    "Names": _NAMES,
    "DType": {"DType": 0},
    "Device": {"Device": 0, "Str": WIDENED, "Int": LISTED},
    "Layout": {"Layout": 0},
    "MemoryFormat": {"MemoryFormat": 0},
    "Generator": {"Generator": 0},
    "Storage": {"Storage": 0},
}
# What each argument must be when a list is spread over several.
ITEM_COSTS = {
    "Tensors": _TENSORS,
    "Ints": _INT,
    "Dims": COSTS["Dim"],
    "Floats": _FLOAT,
    "Names": {"Str": 0, "None": 0},
}
# A letter of a mangled name picks one of the things that a kind accepts.
LETTER_KINDS = {
    ("Operand", "t"): "Tensor",
    ("Operand", "s"): "Number",
    ("Dim", "l"): "Int",
    ("Dim", "n"): "Str",
    ("Dims", "l"): "Ints",
    ("Dims", "N"): "Names",
}
# NumPy's keywords, and the parameters that they stand for.
SYNONYMS = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}


class Mismatch(Exception):
    """Why an overload does not accept a call."""


class Binding:
    """An overload's parameters, matched to the arguments of one call."""

    def __init__(self, overload: _Overload, tags: list[str]) -> None:
        self.params = overload.params
        self.tags = tags
        self.cost = 0
        self.unwraps = False
        # By parameter: ("given", position), ("spread", (start, stop)) or ("entry", position of a dict).
        self.found: dict[str, tuple[str, object]] = {}

    def charge(self, param: _Param, costs: dict[str, int], position: int) -> None:
        tag = self.tags[position]
        if tag not in costs:
            raise Mismatch(f"'{param.name}' must be {param.annotation}")
        self.cost += costs[tag]
        self.unwraps |= tag in _TENSORS and costs[tag] >= UNWRAPPED

    def take(self, param: _Param, position: int, kind: str | None = None) -> None:
        if param.name in self.found:
            raise Mismatch(f"'{param.name}' is given twice")
        if not (param.optional and self.tags[position] == "None"):
            self.charge(param, COSTS[kind or param.kind], position)
        self.found[param.name] = ("given", position)

    def spread(self, param: _Param, start: int, stop: int) -> None:
        self.cost += LISTED
        for position in range(start, stop):
            self.charge(param, ITEM_COSTS[param.kind], position)
        self.found[param.name] = ("spread", (start, stop))

    def bind(self, keywords: tuple[str, ...]) -> None:
        count = len(self.tags) - len(keywords)
        positional = [param for param in self.params if not param.keyword_only]
        for position, param in enumerate(positional[:count]):
            if param.variadic and self.tags[position] in ITEM_COSTS[param.kind].keys() - {"None"}:
                self.spread(param, position, count)
                break
            self.take(param, position)
        else:
            if count > len(positional):
                raise Mismatch("too many positional arguments")
        by_name = {param.name: param for param in self.params}
        for position, keyword in enumerate(keywords, count):
            name = keyword if keyword in by_name else SYNONYMS.get(keyword)
            if name not in by_name:
                raise Mismatch(f"no parameter '{keyword}'")
            self.take(by_name[name], position)

    def bind_listed(self, listed: list[tuple[str, str]], keywords: tuple[str, ...]) -> None:
        """A mangled name takes exactly the listed parameters. None stands for any that has a default."""
        if keywords or len(self.tags) != len(listed):
            raise Mismatch(f"takes exactly {len(listed)} arguments, by position")
        by_name = {param.name: param for param in self.params}
        outputs = sum(name == "out" for name, _ in listed)
        if outputs > 1:
            self.spread(by_name["out"], 0, outputs)
        for position, (name, letter) in enumerate(listed):
            tag = self.tags[position]
            if name == "options":
                if tag not in ("Dict", "None"):
                    raise Mismatch("'options' must be a dict")
                options = [param.name for param in self.params if param.is_option and param.optional]
                self.found |= dict.fromkeys(options if tag == "Dict" else (), ("entry", position))
            elif name == "out":
                self.charge(by_name[name], _TENSORS, position)
                self.found.setdefault(name, ("given", position))
            elif tag != "None" or by_name[name].optional or by_name[name].default is None:
                self.take(by_name[name], position, LETTER_KINDS.get((by_name[name].kind, letter)))

    def sources(self) -> list[tuple[str, object]]:
        """Where each parameter's value comes from."""
        missing = [param.name for param in self.params if param.name not in self.found and param.default is None]
        if missing:
            raise Mismatch(f"'{missing[0]}' is missing")
        return [self.found.get(param.name) or ("default", default_of(param)) for param in self.params]


def default_of(param: _Param) -> object:
    """The value of a default in the table: a literal, `inf`, or a constant such as `preserve_format`."""
    return eval(str(param.default), {"__builtins__": {}, "inf": float("inf")}, vars(_C))


class Resolution:
    """The answer that the native entry point remembers."""

    def __init__(self, index: int, overload: _Overload, binding: Binding) -> None:
        self.index = index
        self.sources = binding.sources()
        self.cost = binding.cost
        self.suits_any_tensor = not binding.unwraps
        self.named_tuple = None
        if overload.fields:
            from rtensor import return_types

            self.named_tuple = return_types._define(overload.name, overload.fields)


def resolve(entry: _Entry, tags: list[str], keywords: tuple[str, ...], args: tuple[object, ...]) -> Resolution:
    """Choose among the overloads of `entry`. `args` serve only the message of the TypeError when none fits."""
    accepted, refused = [], []
    for index, overload in enumerate(entry.overloads):
        binding = Binding(overload, tags)
        try:
            if overload.listed is None:
                binding.bind(keywords)
            else:
                binding.bind_listed(overload.listed, keywords)
            accepted.append(Resolution(index, overload, binding))
        except Mismatch as mismatch:
            refused.append(f"\n  {overload.signature}\n      {mismatch}")
    if accepted:
        return min(accepted, key=lambda resolution: resolution.cost)
    labels = [""] * (len(args) - len(keywords)) + [f"{keyword}=" for keyword in keywords]
    given = [label + type(arg).__name__ for label, arg in zip(labels, args, strict=True)]
    shown = ", ".join(given if entry.form == "function" else given[1:])
    raise TypeError(f"{entry.name}: expected arguments that fit one of these, got ({shown}){''.join(refused)}")
