"""These tests need a GPU, real (`make check-gpu`) or emulated (`make check-cuda`)."""

import ctypes
from typing import NamedTuple

import pytest

import rtensor as torch


class Counts(NamedTuple):
    launches: int
    library_calls: int
    uploads: int
    downloads: int
    largest_download: int
    waits: int


class Emulator:
    """The controls of the stand-in driver in crates/cuda/emulator."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so")
        self.order = ctypes.c_int.in_dll(self.library, "emulator_order")

    def counts(self):
        """What the driver has been asked for since the last call."""
        counters = (ctypes.c_uint64 * len(Counts._fields)).in_dll(self.library, "emulator_counts")
        counts = Counts(*counters)
        counters[:] = [0] * len(counts)
        return counts


@pytest.fixture(scope="session", autouse=True)
def emulator_if_any():
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return Emulator() if torch._C._cuda_is_emulated else None


@pytest.fixture
def emulator(emulator_if_any):
    return emulator_if_any or pytest.skip("only the emulator can show this")
