"""NumPy arrays beside tensors: in operators, in ufuncs and as indices."""

import operator

import numpy as np
import pytest

import rtensor as torch

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
BITWISE = ["and", "or", "xor", "lshift", "rshift"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


def operands(name):
    dtype = np.int64 if name in BITWISE else np.float64
    return np.array([[5, 6], [2, 9]], dtype), np.array([[1, 2], [2, 3]], dtype)


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE)
def test_an_in_place_operator_writes_the_array(name):
    array, other = operands(name)
    expected = getattr(operator, f"__{name}__")(array, other)
    assert getattr(operator, f"__i{name}__")(array, torch.tensor(other)) is array
    assert array.tolist() == expected.tolist()


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
def test_an_array_on_the_left_gives_a_tensor(name):
    (array, other), apply = operands(name), getattr(operator, f"__{name}__")
    for left in [array] if name == "matmul" else [array, array[0, 0], np.array(array[0, 0])]:
        result = apply(left, torch.tensor(other))
        assert isinstance(result, torch.Tensor)
        np.testing.assert_allclose(result.numpy(), apply(left, other))


def test_a_numpy_number_keeps_the_dtype_and_the_graph():
    x = torch.ones(2, requires_grad=True)
    for y in np.float64(2) * x, np.int64(3) - x, np.float32(2) ** x:
        assert y.dtype == torch.float32 and y.requires_grad


@pytest.mark.parametrize("ufunc", [np.add, np.divide, np.matmul])
@pytest.mark.parametrize("dtypes", ["ll", "df", "fd", "lf"])
def test_a_ufunc_has_numpys_dtype(ufunc, dtypes):
    left, right = (np.array([[1, 2], [3, 7]], dtype) for dtype in dtypes)
    np.testing.assert_array_equal(ufunc(left, torch.tensor(right)).numpy(), ufunc(left, right), strict=True)


def test_an_array_cannot_take_a_gradient():
    array = np.ones(2)
    with pytest.raises(RuntimeError, match="detach"):
        array += torch.ones(2, requires_grad=True)
    assert array.tolist() == [1, 1]


def test_out_is_written_and_returned():
    x, array, tensor = torch.tensor([1.5, 2.25]), np.zeros(2), torch.zeros(2)
    assert np.add(array, x, out=array) is array and array.tolist() == [1.5, 2.25]
    assert np.negative(array, out=tensor, where=x > 2) is tensor and tensor.tolist() == [0, -2.25]
    fractions, whole = np.modf(x, out=(tensor, None))
    assert fractions is tensor and tensor.tolist() == [0.5, 0.25] and whole.equal(x.floor())


@pytest.mark.parametrize(
    "write", [lambda x: np.exp(x, out=x), lambda x: np.add.at(x, [0], 1), lambda x: np.copyto(x, 3)]
)
def test_autograd_notices_what_a_numpy_function_writes(write):
    saved = torch.ones(2)
    loss = (torch.ones(2, requires_grad=True) * saved).sum()
    write(saved)
    assert saved[0] != 1
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


def assigned(x, index):
    y = torch.zeros(3, dtype=x.dtype)
    y[index] = x[:2]
    return y


def overwritten(x, index):
    y = x.clone()
    y[index] = 0
    return y


FLOATS, POSITIONS, MASK = [2.0, 3.0, 4.0], [2, 1], [True, False, True]
USES = {
    "right": (FLOATS, lambda x, a: x**a),
    "left": (FLOATS, lambda x, a: a / x),
    "product": (FLOATS, lambda x, a: a @ x),
    "in place": (FLOATS, lambda x, a: operator.imul(x.clone(), a)),
    "ufunc": (FLOATS, lambda x, a: np.multiply(a, x)),
    "positions": (POSITIONS, lambda x, a: x[a]),
    "positions in a tuple": (POSITIONS, lambda x, a: x[None, a]),
    "assigned positions": (POSITIONS, assigned),
    "assigned mask": (MASK, overwritten),
}


@pytest.mark.parametrize(("values", "use"), USES.values(), ids=USES)
def test_an_array_may_be_refilled_before_backward(values, use):
    def gradient(refill):
        x, array = torch.tensor([1.0, 2, 3], dtype=torch.float64, requires_grad=True), np.array(values)
        loss = use(x, array).exp().sum()
        if refill:
            array[:] = 0
        return torch.autograd.grad(loss, x)[0].tolist()

    assert gradient(refill=True) == gradient(refill=False)


@pytest.mark.parametrize("mask", [True, False, [True], [False], [[True]], [[False]]])
def test_a_mask_of_one_element_is_a_mask(mask):
    found, expected = np.array([[[5, 6]]]), np.array([[[5, 6]]])
    np.testing.assert_array_equal(found[torch.tensor(mask)], expected[np.array(mask)], strict=True)
    np.testing.assert_array_equal(found[torch.tensor(mask), ..., 1], expected[np.array(mask), ..., 1], strict=True)
    found[torch.tensor(mask)], expected[np.array(mask)] = 0, 0
    assert found.tolist() == expected.tolist()
