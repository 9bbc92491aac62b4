"""Ways to make and recognise tensors that the native module does not cover."""

from __future__ import annotations

from rtensor import _C, _dtypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeGuard

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
    "from_dlpack",
    "is_storage",
    "is_tensor",
    "typename",
]

_DLPACK_GPU_TYPES = (2, 13)  # CUDA's own memory, and managed memory
_LEGACY_DEFAULT_STREAM = 1


def is_tensor(obj: object, /) -> TypeGuard[_C.Tensor]:
    """Whether `obj` is a tensor."""
    return isinstance(obj, _C.Tensor)


def is_storage(obj: object, /) -> bool:
    """Whether `obj` is a storage."""
    return isinstance(obj, _C.UntypedStorage | _C.TypedStorage)


def typename(obj: object, /) -> str:
    """The legacy type of a tensor, the path of a class or function, or that of any other object's class."""
    if isinstance(obj, _C.Tensor):
        return obj.type()
    module, name = getattr(obj, "__module__", None), getattr(obj, "__qualname__", type(obj).__name__)
    return name if module in (None, "builtins") else f"{module}.{name}"


def from_dlpack(ext_tensor: Any, *, device: _C.device | str | int | None = None, copy: bool | None = None) -> _C.Tensor:
    """A tensor that shares the memory of a DLPack capsule, or of an object with `__dlpack__`.

    Memory with a negative stride is copied. Work on a GPU waits for what the object's library has queued; a bare
    capsule must have been made for the current stream.
    """
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        on_gpu = hasattr(ext_tensor, "__dlpack_device__") and ext_tensor.__dlpack_device__()[0] in _DLPACK_GPU_TYPES
        gpu = _C._Gpu.if_open("from_dlpack", ext_tensor.__dlpack_device__()[1]) if on_gpu else None
        ordering = {"stream": (gpu and gpu.current_stream().identity[1]) or _LEGACY_DEFAULT_STREAM} if on_gpu else {}
        try:
            capsule = ext_tensor.__dlpack__(max_version=(1, 0), **ordering)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = ext_tensor.__dlpack__(**ordering)
    shared = _C._from_capsule(capsule, copy is not False)
    return _C.asarray(shared, device=shared.device if device is None else device, copy=copy)


class TensorType(type):
    """A legacy type such as `FloatTensor`. It stands for a dtype on the CPU or on GPUs, and makes ordinary tensors."""

    dtype: _C.dtype
    is_cuda: bool

    def __call__(cls, *args: Any) -> _C.Tensor:
        return _C._legacy_tensor(cls.dtype, _C.device("cuda" if cls.is_cuda else "cpu"), args)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _C.Tensor) and instance.dtype is cls.dtype and instance.is_cuda == cls.is_cuda


# By full name.
TENSOR_TYPES: dict[str, TensorType] = {}


def _tensor_type(name: str, dtype: _C.dtype) -> TensorType:
    doc = f"A {dtype} tensor of the given data, or an uninitialised one of the given sizes."
    for module, is_cuda in ("rtensor", False), ("rtensor.cuda", True):
        members = {"dtype": dtype, "is_cuda": is_cuda, "__module__": module, "__doc__": doc}
        TENSOR_TYPES[f"{module}.{name}"] = TensorType(name, (), members)
    return TENSOR_TYPES[f"rtensor.{name}"]


if TYPE_CHECKING:  # programs annotate with these, and their instances are ordinary tensors
    BoolTensor = _C.Tensor
    ByteTensor = _C.Tensor
    CharTensor = _C.Tensor
    ShortTensor = _C.Tensor
    IntTensor = _C.Tensor
    LongTensor = _C.Tensor
    HalfTensor = _C.Tensor
    BFloat16Tensor = _C.Tensor
    FloatTensor = _C.Tensor
    DoubleTensor = _C.Tensor
else:
    BoolTensor = _tensor_type("BoolTensor", _dtypes.bool)
    ByteTensor = _tensor_type("ByteTensor", _C.uint8)
    CharTensor = _tensor_type("CharTensor", _C.int8)
    ShortTensor = _tensor_type("ShortTensor", _C.int16)
    IntTensor = _tensor_type("IntTensor", _C.int32)
    LongTensor = _tensor_type("LongTensor", _C.int64)
    HalfTensor = _tensor_type("HalfTensor", _C.float16)
    BFloat16Tensor = _tensor_type("BFloat16Tensor", _C.bfloat16)
    FloatTensor = _tensor_type("FloatTensor", _C.float32)
    DoubleTensor = _tensor_type("DoubleTensor", _C.float64)
