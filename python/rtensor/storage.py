"""The classes of storages, at the path where PyTorch defines them."""

from rtensor._C import TypedStorage, UntypedStorage

__all__ = ["TypedStorage", "UntypedStorage"]


def _load_from_bytes(b: bytes) -> TypedStorage | UntypedStorage:
    """What PyTorch's plain pickles call for each storage. It runs no code from the bytes."""
    from rtensor.serialization import _legacy

    return _legacy.storage_from_bytes(b)
