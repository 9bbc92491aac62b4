"""The generator that operators use when they are given none."""

from rtensor._C import Generator, Tensor, _seed_gpus, default_generator

__all__ = ["get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


def manual_seed(seed: int) -> Generator:
    """Restart the default generator and those of the GPUs from `seed`, and return the first."""
    _seed_gpus(default_generator.manual_seed(int(seed)).initial_seed())
    return default_generator


def seed() -> int:
    """Restart the default generator and those of the GPUs from an unpredictable seed, and return that seed."""
    return manual_seed(Generator().seed()).initial_seed()


def initial_seed() -> int:
    """The seed that the default generator started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's position in its stream, as a uint8 tensor."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Take the default generator back to a state that `get_rng_state` gave, here or in PyTorch."""
    default_generator.set_state(new_state)
