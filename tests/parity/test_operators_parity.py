"""The everyday operators give PyTorch's values and gradients."""

from functools import reduce

import numpy as np
import pytest
from both import agree, noise
from operator_calls import CALLS, Values

# PyTorch's gradient of hardsigmoid has a factor in single precision.
TOLERANCES = {"float32": 2e-5, "float64": 1e-7}


def outcome(library, name, args, kwargs, dtype):
    """The results, and the gradients of a weighting of them."""
    rng, leaves = np.random.default_rng(0), []

    def made(item):
        if isinstance(item, Values):
            tensor = library.tensor(rng.uniform(item.low, item.high, item.shape).astype(dtype))
            leaves.extend([tensor.requires_grad_()] if item.tracked else [])
            return tensor
        if isinstance(item, list | tuple):
            return type(item)(map(made, item))
        return library.tensor(item) if isinstance(item, np.ndarray) else item

    result = reduce(getattr, name.split("."), library)(*made(args), **{key: made(kwargs[key]) for key in kwargs})
    results = [y for y in (result if isinstance(result, list | tuple) else [result]) if y.requires_grad]
    parts = [library.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results]
    if parts:
        sum((y * noise(library, *y.shape)).sum() for y in parts).backward()
    return result, [library.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("name", "args", "kwargs"), CALLS, ids=[name for name, *_ in CALLS])
def test_values_and_gradients(name, args, kwargs, dtype):
    agree(lambda library: outcome(library, name, args, kwargs, dtype), TOLERANCES[dtype])
