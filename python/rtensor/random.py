"""The default random generators."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import rtensor
from rtensor._C import _Gpu, default_generator
from rtensor._random import get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__all__ = [
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
    "thread_safe_generator",
]


@contextmanager
def fork_rng(devices: Iterable[rtensor.device | str | int] | None = None, enabled: bool = True) -> Iterator[None]:
    """After this block, the generators of the CPU and of `devices`, by default every GPU, are where they were."""
    if not enabled:
        yield
        return
    gpus = range(rtensor.cuda.device_count()) if devices is None else [_Gpu("fork_rng", gpu).index for gpu in devices]
    generators = [default_generator, *(rtensor._C._cuda_generator("fork_rng", gpu) for gpu in gpus)]
    states = [generator.get_state() for generator in generators]
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


def thread_safe_generator() -> rtensor.Generator | None:
    """None, which as a `generator` means the default one: a `DataLoader`'s workers are processes, each with its own."""
    return None
