"""Rewrites `library/aten_names.txt`, the names of ATen's overloads and their parameters. Run it beside PyTorch.

A line has an overload's name, a word `name:code` for each parameter, and the names of its outputs. A code is a letter
of `LETTERS`, and then `?` if None is allowed, `=` if there is a default, and `*` if it is passed by keyword. Only the
operators that PyTorch also has as public functions or methods are listed, and those of `OTHERS`.
"""

import importlib
import re
from pathlib import Path
from typing import Any

LETTERS = {
    "Tensor": "t",
    "List[Tensor]": "T",
    "List[Optional[Tensor]]": "T",
    "number": "n",
    "float": "f",
    "int": "i",
    "List[int]": "I",
    "bool": "b",
    "str": "s",
    "ScalarType": "d",
}
OTHERS = """alias index slice _local_scalar_dense _log_softmax _pin_memory _softmax _sparse_addmm _sparse_mm_reduce_impl
    _convolution _to_copy _unsafe_view _assert_async _assert_scalar _assert_tensor_metadata"""
TARGET = Path(__file__).parents[1] / "python/rtensor/library/aten_names.txt"


def word(argument: Any) -> str:
    if argument.is_out:
        return str(argument.name)
    kind = re.sub(r"Sym(Int|Bool)", lambda match: match[1].lower(), str(argument.real_type))
    is_optional = kind.startswith("Optional[")
    letter = LETTERS.get(kind[len("Optional[") : -1] if is_optional else kind, "o")
    return f"{argument.name}:{letter}{'?' * is_optional}{'=' * argument.has_default_value()}{'*' * argument.kwarg_only}"


def main() -> None:
    torch = importlib.import_module("torch")
    public = {*dir(torch), *dir(torch.Tensor), *dir(torch.nn.functional)}
    public.update(f"{module}_{name}" for module in ("linalg", "fft", "special") for name in dir(getattr(torch, module)))
    dispatched = {name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names()}
    listed = {name.partition(".")[0] for name in dispatched if not re.match("_(?!foreach_)", name)} & public
    lines = []
    for name in sorted(listed | set(OTHERS.split())):
        packet: Any = getattr(torch.ops.aten, name, None)
        for overload in packet.overloads() if hasattr(packet, "overloads") else ():
            if (path := f"{name}.{overload}".removesuffix(".default")) in dispatched:
                lines.append(" ".join([path, *map(word, getattr(packet, overload)._schema.arguments)]))
    TARGET.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
