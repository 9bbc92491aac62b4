"""Reads the engine's table of overloads, to find every spelling of a call."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce

import rtensor as torch

_NUMBER = (int, float, complex)
_LIST = (list, tuple)
_TYPES = {
    "Tensor": torch.Tensor,
    "Operand": (torch.Tensor, *_NUMBER),
    "Number": _NUMBER,
    "Float": (int, float),
    "Bool": bool,
    "Str": str,
    "DType": torch.dtype,
    "Device": str,
    **dict.fromkeys(["Int", "Dim"], int),
    **dict.fromkeys(["Ints", "Dims", "Sizes"], (int, *_LIST)),
    **dict.fromkeys(["IntList", "IntLists", "Tensors", "Floats", "Bools"], _LIST),
}


@dataclass(frozen=True)
class Route:
    """One overload under one public name: a function, method or property, an alias, or an in-place form."""

    entry: object
    overload: object

    def __str__(self):
        return f"{self.entry.form} {self.entry.module}.{self.entry.name}"

    def __call__(self, args, kwargs):
        if self.entry.form == "function":
            path = [*filter(None, self.entry.module.split(".")), self.entry.name]
            return reduce(getattr, path, torch)(*args, **kwargs)
        member = getattr(args[0], self.entry.name)
        return member if self.entry.form == "property" else member(*args[1:], **kwargs)

    @property
    def in_place(self):
        return self.overload.in_place

    @property
    def takes_out(self):
        return self.overload.takes_out

    @property
    def mutates(self):
        """Whether the operator has no form but an in-place one."""
        name = self.overload.canonical_name
        return name.endswith("_") and not name.endswith("__")

    def kinds(self, count):
        """What the first `count` parameters take, but for the one that an in-place form narrows to a tensor."""
        return [param.kind for param in self.overload.params[1:count]]

    def fits(self, args, kwargs):
        params = {param.name: param for param in self.overload.params}
        positional = [name for name, param in params.items() if not param.keyword_only]
        given = dict(zip(positional, args, strict=False)) | kwargs
        return (
            len(given) == len(args) + len(kwargs)
            and all(name in given or param.default is not None for name, param in params.items())
            and all(name in params and _accepts(params[name], value) for name, value in given.items())
            and (self.entry.form == "function" or isinstance(args[0], torch.Tensor))
        )


def _accepts(param, value):
    if isinstance(value, bool) and param.kind in ("Int", "Dim", "Ints", "Dims"):
        return False
    return param.optional if value is None else isinstance(value, _TYPES.get(param.kind, ()))


ROUTES = defaultdict(list)
for _entry in torch._C._table():
    for _overload in _entry.overloads:
        ROUTES[_overload.canonical_name].append(Route(_entry, _overload))


def home(name):
    """The family and the topic of an operator: the folder and the file of its rows."""
    overload = ROUTES[name][0].overload
    return overload.family, overload.topic


NAMES = set(ROUTES)
# These have test files of their own, since samples draw only dense tensors.
LAYOUT_NAMES = {name for name in NAMES if home(name)[0] == "layouts"}


def routes(name, args, kwargs):
    """Every spelling of `name` that takes these arguments in the same sense, a plain one first."""
    chosen = {}
    for route in ROUTES[name]:
        if route.fits(args, kwargs):
            chosen.setdefault(str(route), route)
    assert chosen, f"no row of {name} takes {args} and {kwargs}"
    found = sorted(chosen.values(), key=lambda route: route.in_place)
    return [route for route in found if route.kinds(len(args)) == found[0].kinds(len(args))]
