"""The gradients of many views of one tensor, and of writes through them, share one block of memory."""

import pytest

import rtensor as torch


def allocated_by(call):
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())


def read_rows(x):
    return sum((row * x[row]).sum() for row in range(len(x)))


def write_rows(x):
    y = torch.zeros_like(x)
    for row in range(len(x)):
        y[row] = row * x[row]
    return y.sum()


@pytest.mark.parametrize("loss", [read_rows, write_rows])
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("x", [torch.ones(9, 4), torch.ones(4, 9).t()])
def test_each_row_gets_its_gradient(x, loss, create_graph):
    x = x.clone().requires_grad_()
    [found] = torch.autograd.grad(loss(x) + x.sum(), x, create_graph=create_graph)
    assert found.equal(torch.arange(1.0, 10).unsqueeze(1).expand(9, 4))


@pytest.mark.parametrize("loss", [read_rows, write_rows])
def test_the_work_does_not_grow_with_the_square_of_the_rows(loss):
    x = torch.ones(100, 500, requires_grad=True)
    assert x.nbytes <= allocated_by(loss(x).backward) < 10 * x.nbytes


def test_a_gradient_that_others_can_see_is_not_added_to():
    x, given, seen = torch.ones(3, 2, requires_grad=True), torch.ones(3, 2), []
    row, whole = x[1], x.clone()
    whole.register_hook(seen.append)
    [found] = torch.autograd.grad([row, whole], x, [torch.ones(2), given])
    assert found.tolist() == [[1, 1], [2, 2], [1, 1]]
    assert given.eq(1).all()
    assert seen[0].eq(1).all()


def test_a_write_leaves_the_given_gradient_as_it_is():
    x, given = torch.ones(3, 2, requires_grad=True), torch.ones(3, 2)
    y = x.clone()
    y[1] = 0
    assert torch.autograd.grad(y, x, given)[0].tolist() == [[1, 1], [0, 0], [1, 1]]
    assert given.eq(1).all()


def test_grad_does_not_copy_a_view_of_the_given_gradient():
    x, given = torch.ones(2, 3, requires_grad=True), torch.ones(3, 2)
    assert torch.autograd.grad(x.t(), x, given)[0].data_ptr() == given.data_ptr()
