"""The safetensors format, with the functions of `safetensors.torch`. It needs `pip install rtensor[safetensors]`."""

from __future__ import annotations

import io
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import rtensor
from rtensor import Tensor, _layouts, _memory
from rtensor.serialization import _errors, _mapping, _replacing

try:
    import safetensors as _library
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "rtensor.safetensors needs a package: pip install 'rtensor[safetensors]'", name=error.name
    ) from None

__all__ = ["load", "load_file", "metadata", "save", "save_file"]

_Path = str | os.PathLike[str]
# In the order of a file, which puts the widest first so that every tensor is aligned.
_DTYPES: dict[str, rtensor.dtype] = {
    "U64": rtensor.uint64,
    "I64": rtensor.int64,
    "F64": rtensor.float64,
    "C64": rtensor.complex64,
    "F32": rtensor.float32,
    "U32": rtensor.uint32,
    "I32": rtensor.int32,
    "BF16": rtensor.bfloat16,
    "F16": rtensor.float16,
    "U16": rtensor.uint16,
    "I16": rtensor.int16,
    "F8_E5M2FNUZ": rtensor.float8_e5m2fnuz,
    "F8_E4M3FNUZ": rtensor.float8_e4m3fnuz,
    "F8_E8M0": rtensor.float8_e8m0fnu,
    "F8_E4M3": rtensor.float8_e4m3fn,
    "F8_E5M2": rtensor.float8_e5m2,
    "I8": rtensor.int8,
    "U8": rtensor.uint8,
    "BOOL": rtensor.bool,
}
_MAX_HEADER_BYTES = 100_000_000  # the library reads no more
_METADATA = "__metadata__"


@contextmanager
def _diagnosing(operation: str, start: bytes) -> Iterator[None]:
    try:
        yield
    except _library.SafetensorError as error:
        kind = _errors.kind_of(start)
        got = f"one that is cut short or damaged ({error})" if kind == _errors.SAFETENSORS else kind
        raise RuntimeError(f"{operation}: expected a safetensors file, got {got}") from None


def _header(operation: str, file: IO[bytes]) -> tuple[dict[str, Any], int]:
    """The header, and where the data begins. The library validates a file, but does not tell where a tensor is."""
    with _diagnosing(operation, file.read(_errors.TELLING_BYTES)), _library.safe_open(file.name, "numpy"):
        file.seek(0)
        return json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.tell()


def _dtype(operation: str, name: str, entry: Mapping[str, Any]) -> rtensor.dtype:
    if (dtype := _DTYPES.get(entry["dtype"])) is None:
        raise TypeError(
            f"{operation}: expected one of the dtypes {', '.join(_DTYPES)}, got {entry['dtype']} for {name!r}"
        )
    return dtype


def _shaped(storage: rtensor.UntypedStorage, dtype: rtensor.dtype, shape: list[int]) -> Tensor:
    return _memory.whole(storage, dtype).view(shape).detach()


def load_file(filename: _Path, device: rtensor.device | str | int = "cpu", *, mmap: bool = False) -> dict[str, Tensor]:
    """The tensors of a file, by name.

    With `mmap`, elements stay on disk until they are used, in a temporary copy of the file.
    """
    with open(filename, "rb") as file:
        header, start = _header("load_file", file)
        header.pop(_METADATA, None)
        dtypes = {name: _dtype("load_file", name, entry) for name, entry in header.items()}
        mapped, tensors = _mapping.map_file(file) if mmap and rtensor.device(device).type != "meta" else None, {}
        for name, dtype in dtypes.items():
            shape, position = header[name]["shape"], start + header[name]["data_offsets"][0]
            size = math.prod(shape) * dtype.itemsize
            storage = _mapping.storage_in(mapped, position, size, dtype.itemsize)
            if rtensor.device(device).type == "meta":
                storage = rtensor.UntypedStorage(size, device=device)
            elif storage is None:
                file.seek(position)
                storage = _memory.read_storage(file, size)
            tensors[name] = _shaped(storage, dtype, shape).to(device)
    return tensors


def load(data: bytes) -> dict[str, Tensor]:
    """The tensors in the contents of a file, by name."""
    with _diagnosing("load", data[: _errors.TELLING_BYTES]):
        entries = dict(_library.deserialize(data))  # type: ignore[no-untyped-call]
    tensors = {}
    for name in sorted(entries):
        entry = entries.pop(name)
        storage = rtensor.UntypedStorage(bytes(entry["data"]))
        tensors[name] = _shaped(storage, _dtype("load", name, entry), entry["shape"])
    return tensors


def metadata(filename: _Path) -> dict[str, str] | None:
    """The strings that were saved with the tensors of a file, if any were."""
    with open(filename, "rb") as file:
        return _header("metadata", file)[0].get(_METADATA)


def _check(operation: str, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None) -> None:
    if metadata is not None and not (
        isinstance(metadata, Mapping) and all(isinstance(text, str) for pair in metadata.items() for text in pair)
    ):
        raise TypeError(f"{operation}: expected a dict of strings as metadata, got {metadata!r}")
    if not isinstance(tensors, Mapping):
        raise ValueError(f"{operation}: expected a dict of tensors, got {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or name == _METADATA:
            raise ValueError(f"{operation}: expected strings other than {_METADATA!r} as names, got {name!r}")
        if not isinstance(tensor, Tensor):
            raise ValueError(f"{operation}: expected a Tensor, got {type(tensor).__name__} for {name!r}")
        if tensor.is_meta:
            raise ValueError(f"{operation}: expected a tensor with values, got one on the meta device for {name!r}")
        if not _layouts.is_plain(tensor) or tensor.dtype not in _DTYPES.values():
            got = (
                "a weight from quantize_, not its state_dict entry,"
                if tensor._bits
                else f"{tensor.dtype} in {tensor.layout}"
            )
            raise ValueError(
                f"{operation}: expected a dense tensor of a dtype that the format has, got {got} for {name!r}"
            )


def _contents(
    operation: str, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None
) -> Iterator[bytes | memoryview]:
    """A file in pieces. The library's writer wants every tensor packed at once, and leaves a file behind if killed."""
    header: dict[str, Any] = {} if metadata is None else {_METADATA: dict(metadata)}
    ordered, end = [], 0
    for code, dtype in _DTYPES.items():
        for name in sorted(name for name, tensor in tensors.items() if tensor.dtype is dtype):
            ordered.append(tensor := tensors[name])
            header[name] = {"dtype": code, "shape": tensor.shape, "data_offsets": [end, end := end + tensor.nbytes]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _MAX_HEADER_BYTES:
        raise ValueError(f"{operation}: expected a header of at most {_MAX_HEADER_BYTES} bytes, got {len(text)}")
    yield len(text).to_bytes(8, "little") + text
    yield from map(_elements, ordered)


def _elements(tensor: Tensor) -> memoryview:
    packed = tensor.detach().resolve_conj().contiguous().cpu()
    first = packed.storage_offset() * packed.itemsize
    return _memory.bytes_of(packed.untyped_storage())[first : first + packed.nbytes]


def save(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The contents of the file that `save_file` would write."""
    _check("save", tensors, metadata)
    file = io.BytesIO()
    file.writelines(_contents("save", tensors, metadata))
    return file.getvalue()


def save_file(tensors: Mapping[str, Tensor], filename: _Path, metadata: dict[str, str] | None = None) -> None:
    """Write tensors of any strides and device. Those that share memory are each written in full.

    The path gets the whole file, or keeps what it had.
    """
    _check("save_file", tensors, metadata)
    with _replacing.replacing(filename) as file:
        file.writelines(_contents("save_file", tensors, metadata))
