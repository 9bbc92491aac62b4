"""What the namespace says about itself."""

import rtensor
from rtensor.array_api._arguments import Device
from rtensor.array_api._dtypes import Kind, isdtype

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_STANDARD_DTYPES = ["bool", *_INTEGERS, "float32", "float64", "complex64", "complex128"]


class Info:
    """Every device has the same dtypes."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> rtensor.device:
        return rtensor.get_default_device()

    def devices(self) -> list[rtensor.device]:
        return [rtensor.device("cpu"), *(rtensor.device("cuda", i) for i in range(rtensor.cuda.device_count()))]

    def default_dtypes(self, *, device: Device = None) -> dict[str, rtensor.dtype]:
        return {
            "real floating": rtensor.get_default_dtype(),
            "complex floating": rtensor.promote_types(rtensor.get_default_dtype(), rtensor.complex64),
            "integral": rtensor.int64,
            "indexing": rtensor.int64,
        }

    def dtypes(self, *, device: Device = None, kind: Kind | tuple[Kind, ...] | None = None) -> dict[str, rtensor.dtype]:
        named = {name: getattr(rtensor, name) for name in _STANDARD_DTYPES}
        return {name: dtype for name, dtype in named.items() if kind is None or isdtype(dtype, kind)}
