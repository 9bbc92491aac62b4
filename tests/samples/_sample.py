"""What a sample declares."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from arrays import ALL, assert_close


def unchanged(*values):
    return values


@dataclass(frozen=True)
class Sample:
    name: str
    """The first name of the operator's rows in the table. An operator may have several samples."""

    arguments: Callable
    """From a `Draw` to the positional arguments, which a dict of keyword arguments may follow."""

    reference: Callable
    """Takes the same arguments as NumPy arrays: integers in their own dtype, and the rest in double precision.

    A `float64` or `complex128` result stands for the input's precision, and any other dtype for itself. If it raises
    ValueError on empty input, the operator must refuse that too.
    """

    dtypes: tuple = ALL
    """What the operator must accept. On any other dtype it may raise, but not panic."""

    _: KW_ONLY

    to_float: bool = False
    """Integers are converted to floating point first."""

    result: object = None
    """The result's dtype, where the reference cannot show it."""

    special: bool = False
    """The reference also holds for zeros, infinities, NaN and an integer dtype's limits."""

    order: int = 2
    """How many derivatives to check, if the result is floating-point or complex."""

    slack: float = 1
    """Multiplies the tolerance of a few roundings."""

    view: bool = False
    """The result shares the first argument's memory."""

    strided: bool = True
    """The result does not depend on how the arguments lie in memory."""

    compare: Callable = assert_close
    """Asserts that values agree. Shapes and dtypes are always compared."""

    constrain: Callable = unchanged
    """Maps the input tensors back to the operator's domain, such as Hermitian matrices, when a gradient check moves
    them off it."""

    invariants: Callable = unchanged
    """Maps the results, tensors or arrays, to what does not depend on their free signs, phases and order."""


def any_values(actual, expected, tolerance, scale):
    """For a result that is left uninitialised."""
