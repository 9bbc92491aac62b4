"""One drawn call of an operator in one dtype: its arguments for both libraries, and the expected result."""

import warnings

import numpy as np
from hypothesis import strategies as st

import rtensor as torch
from arrays import COMPLEX, EPSILON, EXACT, FROM_NUMPY, contiguous, to_numpy
from samples._draw import TESTED, Draw, Input

ROUNDINGS = 4
# Double precision is also the reference's, so its errors count as much as ours.
LEAST_TOLERANCE = 1e-13


@st.composite
def drawn(draw, sample, empty=False):
    """A strategy for a seed, positional arguments and keyword arguments."""
    d = Draw(draw, empty)
    args = list(sample.arguments(d))
    kwargs = args.pop() if args and isinstance(args[-1], dict) else {}
    return d.seed, args, kwargs


def replaced(tree, kind, change):
    """Applies `change` to everything of type `kind` inside nested lists, tuples and dicts."""
    if isinstance(tree, kind):
        return change(tree)
    if isinstance(tree, dict):
        return {key: replaced(item, kind, change) for key, item in tree.items()}
    return type(tree)(replaced(item, kind, change) for item in tree) if isinstance(tree, list | tuple) else tree


def flattened(tree, kind):
    if isinstance(tree, list | tuple | dict):
        return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in flattened(part, kind)]
    return [tree] if isinstance(tree, kind) else []


def as_list(result):
    return list(result) if isinstance(result, list | tuple) else [result]


class Call:
    def __init__(self, sample, arguments, dtype, special=False):
        seed, *self.template = arguments
        self.sample, self.dtype, self.rng = sample, dtype, np.random.default_rng(seed)
        self.values = [x.fill(self.rng, dtype, special) for x in flattened(self.template, Input)]
        self._expected = None

    def arguments(self, inputs, convert):
        """Positional and keyword arguments, given a value for each `Input` and a conversion of other arrays."""
        inputs = iter(inputs)

        def fill(item):
            return self.dtype if item is TESTED else next(inputs) if isinstance(item, Input) else convert(item)

        return replaced(self.template, (Input, np.ndarray, type(TESTED)), fill)

    def tensors(self, layout=contiguous, inputs=None):
        inputs = [layout(values, self.dtype) for values in self.values] if inputs is None else inputs
        return self.arguments(inputs, lambda array: layout(array, FROM_NUMPY[array.dtype]))

    def expected(self):
        """The reference's results."""
        if self._expected is None:
            converts = self.sample.to_float and self.dtype in EXACT
            inputs = [x.astype(np.float32).astype(float) if converts else x.copy() for x in self.values]
            args, kwargs = self.arguments(inputs, np.copy)
            kwargs.pop("dtype", None)
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                self._expected = as_list(self.sample.reference(*args, **kwargs))
        return self._expected

    def result_dtype(self, expected):
        if asked := self.template[1].get("dtype", self.sample.result):
            return self.dtype if asked is TESTED else asked
        double = self.dtype in (torch.float64, torch.complex128)
        if expected.dtype == np.complex128:
            return torch.complex128 if double else torch.complex64
        if expected.dtype == np.float64 and not double:
            return torch.float32 if self.dtype in EXACT + COMPLEX else self.dtype
        return FROM_NUMPY[expected.dtype]

    def check(self, result, note=""):
        """Asserts that `result` has the shapes, dtypes and values of the reference's."""
        try:
            for actual, expected in zip(as_list(result), self.expected(), strict=True):
                if isinstance(actual, torch.Tensor):
                    self._check_form(actual, np.asarray(expected))
            invariants = self.sample.invariants
            for actual, expected in zip(invariants(*as_list(result)), invariants(*self.expected()), strict=True):
                if isinstance(actual, torch.Tensor):
                    self._check_values(actual, np.asarray(expected))
                else:
                    assert not isinstance(expected, np.ndarray), f"expected a tensor, got {actual!r}"
                    assert actual == expected, f"expected {expected!r}, got {actual!r}"
        except AssertionError as error:
            error.add_note(f"in {self.dtype}, {note}, with inputs {self.values}")
            raise

    def _check_form(self, actual, expected):
        found, wanted = (tuple(actual.shape), actual.dtype), (expected.shape, self.result_dtype(expected))
        assert found == wanted, f"expected {wanted}, got {found}"

    def _check_values(self, actual, expected):
        values, tolerance = to_numpy(actual), 0
        if actual.dtype in EXACT:
            expected = expected.astype(values.dtype)
        else:
            epsilon = max(EPSILON[actual.dtype], EPSILON.get(self.dtype, 0))
            tolerance = self.sample.slack * max(ROUNDINGS * epsilon, LEAST_TOLERANCE)
            with np.errstate(over="ignore"):
                narrowed = expected.astype(values.dtype)
            expected = np.where(np.isinf(narrowed), narrowed, expected)
        self.sample.compare(values, expected, tolerance, scale=1)
