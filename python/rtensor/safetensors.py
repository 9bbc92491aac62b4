"""The safetensors format, with the functions of `safetensors.torch`. It needs `pip install rtensor[safetensors]`."""

from __future__ import annotations

import io
import json
import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import rtensor
from rtensor import Tensor, _layouts
from rtensor._checkpoint import files

try:
    import safetensors as _library
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "rtensor.safetensors needs a package: pip install 'rtensor[safetensors]'", name=error.name
    ) from None

__all__ = ["load", "load_file", "metadata", "save", "save_file"]

_Path = str | os.PathLike[str]
_DTYPES: dict[str, rtensor.dtype] = {
    "BOOL": rtensor.bool,
    "BF16": rtensor.bfloat16,
    "C64": rtensor.complex64,
    **{f"F{bits}": getattr(rtensor, f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": getattr(rtensor, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": getattr(rtensor, f"uint{bits}") for bits in (8, 16, 32, 64)},
}
_METADATA = "__metadata__"


@contextmanager
def _diagnosing(operation: str, start: bytes) -> Iterator[None]:
    try:
        yield
    except _library.SafetensorError as error:
        kind = files.kind_of(start)
        got = f"one that is cut short or damaged ({error})" if kind == files.SAFETENSORS else kind
        raise RuntimeError(f"{operation}: expected a safetensors file, got {got}") from None


def _header(file: IO[bytes]) -> tuple[dict[str, Any], int]:
    """The header of a valid file, and where its data begins. The library does not tell where a tensor is."""
    file.seek(0)
    return json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.tell()


def _checked_header(operation: str, file: IO[bytes]) -> tuple[dict[str, Any], int]:
    with _diagnosing(operation, file.read(files.TELLING_BYTES)), _library.safe_open(file.name, "numpy"):
        return _header(file)


def _dtype(operation: str, name: str, entry: Mapping[str, Any]) -> rtensor.dtype:
    if (dtype := _DTYPES.get(entry["dtype"])) is None:
        raise TypeError(
            f"{operation}: expected one of the dtypes {', '.join(_DTYPES)}, got {entry['dtype']} for {name!r}"
        )
    return dtype


def _viewing(memory: memoryview, dtype: rtensor.dtype, shape: list[int]) -> Tensor:
    if not memory:
        return rtensor.empty(shape, dtype=dtype, device="cpu")
    return rtensor.frombuffer(memory, dtype=dtype).view(shape).detach()


def _reading(file: io.BufferedReader, position: int, dtype: rtensor.dtype, shape: list[int]) -> Tensor:
    tensor = rtensor.empty(shape, dtype=dtype, device="cpu")
    file.seek(position)
    file.readinto(files.bytes_of(tensor.untyped_storage()))
    return tensor


def load_file(filename: _Path, device: rtensor.device | str | int = "cpu") -> dict[str, Tensor]:
    """The tensors of a file, by name.

    On the CPU they are mapped from the file, and read when first used. Writing to them does not change the file.
    """
    with open(filename, "rb") as file:
        header, start = _checked_header("load_file", file)
        header.pop(_METADATA, None)
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        tensors = {}
        for name, entry in header.items():
            dtype, shape = _dtype("load_file", name, entry), entry["shape"]
            first, end = (start + offset for offset in entry["data_offsets"])
            # Early writers did not align the data. A copy from the map would keep the file's pages in memory as well.
            is_aligned = first % dtype.itemsize == 0
            tensor = _viewing(mapped[first:end], dtype, shape) if is_aligned else _reading(file, first, dtype, shape)
            tensors[name] = tensor.to(device)
    return tensors


def load(data: bytes) -> dict[str, Tensor]:
    """The tensors in the contents of a file, by name."""
    with _diagnosing("load", data[: files.TELLING_BYTES]):
        entries = dict(_library.deserialize(data))  # type: ignore[no-untyped-call]
    return {
        name: _viewing(memoryview(entry["data"]), _dtype("load", name, entry), entry["shape"])
        for name, entry in sorted(entries.items())
    }


def metadata(filename: _Path) -> dict[str, str] | None:
    """The strings that were saved with the tensors of a file, if any were."""
    with open(filename, "rb") as file:
        return _checked_header("metadata", file)[0].get(_METADATA)


def _check(operation: str, tensors: Mapping[str, Tensor]) -> None:
    if not isinstance(tensors, Mapping):
        raise ValueError(f"{operation}: expected a dict of tensors, got {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or name == _METADATA:
            raise ValueError(f"{operation}: expected strings other than {_METADATA!r} as names, got {name!r}")
        if not isinstance(tensor, Tensor):
            raise ValueError(f"{operation}: expected a Tensor, got {type(tensor).__name__} for {name!r}")
        if not _layouts.is_plain(tensor) or tensor.dtype not in _DTYPES.values():
            got = f"{tensor.dtype} in {tensor.layout}"
            raise ValueError(
                f"{operation}: expected a dense tensor of a dtype that the format has, got {got} for {name!r}"
            )


def _is_packed(tensor: Tensor) -> bool:
    """Whether its memory is what the file will hold."""
    return tensor.is_cpu and tensor.is_contiguous() and not tensor.is_conj()


def _packed(tensor: Tensor) -> Tensor:
    return tensor.detach().resolve_conj().contiguous().cpu()


def _spec(tensor: Tensor, address: int) -> _library.TensorSpec:
    dtype = str(tensor.dtype).removeprefix("rtensor.")
    return _library.TensorSpec(dtype=dtype, shape=tensor.shape, data_ptr=address, data_len=tensor.nbytes)


def save(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The contents of the file that `save_file` would write."""
    _check("save", tensors)
    packed = {name: _packed(tensor) for name, tensor in tensors.items()}
    return _library.serialize({name: _spec(tensor, tensor.data_ptr()) for name, tensor in packed.items()}, metadata)


def save_file(tensors: Mapping[str, Tensor], filename: _Path, metadata: dict[str, str] | None = None) -> None:
    """Write tensors of any strides and device. Those that share memory are each written in full.

    The path gets the whole file, or keeps what it had.
    """
    _check("save_file", tensors)
    # The library wants every tensor in host memory at once. So it writes zeros, from pages that take up no memory, for
    # those that need a copy, and they are filled in one at a time.
    deferred = {name: tensor for name, tensor in tensors.items() if not _is_packed(tensor)}
    largest = max((tensor.nbytes for tensor in deferred.values()), default=0)
    zeros = rtensor.frombuffer(mmap.mmap(-1, largest + 1, access=mmap.ACCESS_COPY), dtype=rtensor.uint8)
    specs = {
        name: _spec(tensor, (zeros if name in deferred else tensor).data_ptr()) for name, tensor in tensors.items()
    }
    with files.replacing(filename) as partial:
        _library.serialize_file(specs, partial, metadata)
        with partial.open("rb+") as file:
            header, start = _header(file)
            for name, tensor in deferred.items():
                file.seek(start + header[name]["data_offsets"][0])
                _write(file, _packed(tensor))


def _write(file: IO[bytes], packed: Tensor) -> None:
    first = packed.storage_offset() * packed.itemsize
    file.write(files.bytes_of(packed.untyped_storage())[first : first + packed.nbytes])
