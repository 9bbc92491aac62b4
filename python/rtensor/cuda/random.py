"""The generators that operators use on GPUs when they are given none. Seeding needs no GPU."""

from collections.abc import Iterable, Iterator

from rtensor._C import Generator, Tensor, _cuda_generator, _Gpu, _seed_gpus
from rtensor.cuda._devices import Device, device_count
from rtensor.cuda.graphs import is_current_stream_capturing

__all__ = [
    "default_generators",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]


class _Generators:
    """The generator of each GPU, by index. The driver is loaded only when this is used."""

    def __len__(self) -> int:
        return device_count()

    def __getitem__(self, index: int) -> Generator:
        return tuple(self)[index]

    def __iter__(self) -> Iterator[Generator]:
        return (_cuda_generator("default_generators", index) for index in range(device_count()))


default_generators = _Generators()


def manual_seed(seed: int) -> None:
    """Restart the current GPU's generator from `seed`."""
    _cuda_generator("manual_seed", None).manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Restart the generator of every GPU from `seed`."""
    _seed_gpus(Generator().manual_seed(int(seed)).initial_seed())  # which checks it, and makes it unsigned


def seed() -> None:
    """Restart the current GPU's generator from an unpredictable seed."""
    _cuda_generator("seed", None).seed()


def seed_all() -> None:
    """Restart the generator of every GPU from one unpredictable seed."""
    _seed_gpus(Generator().seed())


def _generator_of(operation: str, device: Device) -> Generator:
    return _cuda_generator(operation, _Gpu(operation, device).index)


def initial_seed() -> int:
    """The seed that the current GPU's generator started from."""
    return _generator_of("initial_seed", None).initial_seed()


def get_rng_state(device: Device = "cuda") -> Tensor:
    """The position of the GPU's generator in its stream, as a uint8 tensor on the CPU."""
    return _generator_of("get_rng_state", device).get_state()


def get_rng_state_all() -> list[Tensor]:
    """`get_rng_state` of every GPU."""
    return [generator.get_state() for generator in default_generators]


def set_rng_state(new_state: Tensor, device: Device = "cuda") -> None:
    """Take the GPU's generator back to a state that `get_rng_state` gave."""
    if is_current_stream_capturing():
        raise RuntimeError("set_rng_state: expected no capture, since every replay draws afresh, got one under way")
    _cuda_generator("set_rng_state", device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Take the generator of every GPU back to what `get_rng_state_all` gave."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
