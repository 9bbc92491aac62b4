"""Which results are views, and writes through them."""

import numpy as np
import pytest

import rtensor as torch


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x[torch.tensor([0, 1])],
        lambda x: x[x > 0],
        lambda x: x.repeat(2, 1),
        lambda x: x.T.reshape(-1),
        lambda x: x.expand(2, 3, 3) @ x,
        lambda x: x @ x[0],
        lambda x: x.max(1).values,
        lambda x: x.roll(1),
    ],
)
def test_a_computed_result_is_not_a_view(make):
    with torch.no_grad():
        result = make(torch.eye(3))
    assert result._base is None
    weight = torch.ones((), requires_grad=True)
    result.add_(weight).sum().backward()
    assert weight.grad == result.numel()


def test_parts_of_a_complex_tensor_can_be_assigned():
    z = torch.tensor([1 + 2j])
    z.real, z.imag = 3, torch.tensor([4.0])
    assert z.tolist() == [3 + 4j]


def test_a_write_to_the_imaginary_part_of_a_conjugate_is_refused():
    z = torch.tensor([1 + 2j]).conj()
    with pytest.raises(RuntimeError, match="read-only"):
        z.imag.zero_()
    assert z.imag.tolist() == [-2]


def test_autograd_refuses_a_view_that_has_outgrown_its_base():
    base = torch.zeros(2)
    with pytest.raises(RuntimeError, match="beyond its base"):
        base[:].resize_(5).add_(torch.ones(5, requires_grad=True))


def test_a_tensor_indexes_itself():
    x = torch.tensor([2, 0, 1])
    assert x[x].tolist() == [1, 2, 0]


def test_an_empty_index_takes_no_gradient():
    x, index = torch.ones(3), torch.ones(0, requires_grad=True)
    assert not x.scatter(0, index, x).requires_grad
    with pytest.raises(RuntimeError, match="index"):
        x.take(index)


def test_set_takes_part_of_a_tensor():
    source = torch.arange(8)[1:]
    assert torch.arange(0).set_(source, 1, (2, 2), (1, 2)).tolist() == [[2, 4], [3, 5]]


@pytest.mark.parametrize("method", ["view", "reshape"])
def test_regrouping_contiguous_elements(method):
    regroup = getattr(torch.arange(30)[6:].view(4, 6), method)
    for shape in (24,), (-1,), (2, -1, 3), (1, 24, 1), (2, 2, 2, 3, 1), (2, 2, 1, 2, -1, 1):
        expected = np.arange(6, 30).reshape(shape)
        assert regroup(shape).tolist() == expected.tolist() and regroup(shape).is_contiguous()
    for shape in (), (5, -1), (-1, -1), (-2, -12), (0, -1), (48, -1), (2**62, 4, 24), (2**61 + 3, 8):
        with pytest.raises(RuntimeError, match=f"{method}: expected"):
            regroup(shape)
