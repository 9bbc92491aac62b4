"""Finding, describing and choosing GPUs."""

from typing import NamedTuple, TypeAlias

from rtensor import _C

__all__ = [
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "set_device",
    "synchronize",
]

# None is the current GPU.
Device: TypeAlias = _C.device | str | int | None


class DeviceProperties(NamedTuple):
    """Facts about a GPU. `major` and `minor` are its compute capability, and `total_memory` is in bytes."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


def device_count() -> int:
    """How many GPUs there are, or 0 unless CUDA is available. Where NVML can tell, forked children keep the GPUs."""
    return _C._cuda_device_count()


def is_available() -> bool:
    """Whether there is a GPU that suits, with its driver, NVRTC and cuBLAS. If not, `init` may say why."""
    return _C._cuda_is_available()


def init() -> None:
    """Open the current GPU now rather than at its first use, or raise RuntimeError with the reason why not."""
    _C._Gpu("init", None)


def is_initialized() -> bool:
    """Whether this process has used a GPU."""
    return bool(_C._Gpu.opened())


def current_device() -> int:
    """The index of the GPU that "cuda" means on this thread."""
    return _C._Gpu("current_device", None).index


def _is_no_choice(device: Device) -> bool:
    return isinstance(device, int) and device < 0


def set_device(device: Device) -> None:
    """Choose the GPU that "cuda" means on this thread. A negative index changes nothing."""
    if not _is_no_choice(device):
        _C._swap_current_gpu(_C._Gpu("set_device", device).index)


class device:
    """A context in which "cuda" means `device`. None or a negative index changes nothing."""

    def __init__(self, device: Device) -> None:
        self._chosen = None if device is None or _is_no_choice(device) else _C._Gpu("device", device)
        self._displaced: list[int] = []

    def __enter__(self) -> None:
        if self._chosen is not None:
            self._displaced.append(_C._swap_current_gpu(self._chosen.index))

    def __exit__(self, *exception: object) -> None:
        if self._chosen is not None:
            _C._swap_current_gpu(self._displaced.pop())


class device_of(device):
    """A context in which "cuda" means the GPU of a tensor, if it is on one."""

    def __init__(self, obj: _C.Tensor) -> None:
        super().__init__(obj.device if obj.is_cuda else None)


def get_device_name(device: Device = None) -> str:
    """The GPU's model."""
    return _C._Gpu("get_device_name", device).name


def get_device_capability(device: Device = None) -> tuple[int, int]:
    """The major and minor numbers of the GPU's compute capability."""
    return _C._Gpu("get_device_capability", device).capability


def get_device_properties(device: Device = None) -> DeviceProperties:
    """The GPU's model, compute capability, memory and number of multiprocessors."""
    gpu = _C._Gpu("get_device_properties", device)
    return DeviceProperties(gpu.name, *gpu.capability, gpu.free_and_total()[1], gpu.multiprocessors)


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current GPU takes bfloat16: any does, but only from compute capability 8 on without emulation."""
    return is_available() and (including_emulation or get_device_capability() >= (8, 0))


def synchronize(device: Device = None) -> None:
    """Wait for all the work on the GPU, that of other libraries too."""
    _C._Gpu("synchronize", device).synchronize()
