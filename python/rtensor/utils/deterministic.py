"""A setting of `use_deterministic_algorithms`. Like that switch, it is remembered and has no effect."""

fill_uninitialized_memory = True
