"""Named dimensions."""

import copy
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtensor as torch

ABC = ("a", "b", "c")


def cube():
    return torch.arange(24.0).reshape(2, 3, 4).refine_names(*ABC)


def named(*names):
    return torch.ones([3] * len(names), names=names)


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("x.exp() * 2", ABC),
        ("x + torch.ones(5, 1, 1, 1)", (None, *ABC)),
        ("named('a', None) - named('b')", ("a", "b")),
        ("torch.where(x > 0, 1, x.double())", ABC),
        ("torch.cat([x, x.rename(None)], 'b')", ABC),
        ("x.sum(['a', 'c'])", ("b",)),
        ("x.std('b', keepdim=True)", ABC),
        ("x.sum()", ()),
        ("x.sort('a').indices", ABC),
        ("x.unbind('c')[1]", ("a", "b")),
        ("x[:1, 0, None]", ("a", None, "c")),
        ("x[..., 1]", ("a", "b")),
        ("x[:1].squeeze()", ("b", "c")),
        ("x.squeeze('a')", ABC),
        ("x.permute('c', 'a', 'b')", ("c", "a", "b")),
        ("x.clone().transpose_('a', 'b')", ("b", "a", "c")),
        ("x.movedim('a', 'c')", ("b", "c", "a")),
        ("x.flip('b').roll(1, 'c').chunk(2, 'a')[0]", ABC),
        ("x.diagonal(0, 'a', 'c')", ("b", None)),
        ("x.diagonal(outdim='d', dim1='a', dim2='b')", ("c", "d")),
        ("torch.ones(0).resize_as_(x).resize_(2, 3, 4)", ABC),
        ("x.mT", ("a", "c", "b")),
        ("x.expand(2, 2, 3, 4)", (None, *ABC)),
        ("named('n', 'i', 'j') @ named('k', 'l')", ("n", "i", "l")),
        ("named('j') @ named('n', 'k', 'l')", ("n", "l")),
        ("torch.nn.functional.linear(named('n', 'i'), named('o', 'i'), torch.ones(3))", ("n", "o")),
        ("torch.zeros(2, 3, 4).add_(x)", ABC),
        ("torch.mean(x, 'a', out=torch.empty(0))", ("b", "c")),
        ("torch.zeros_like(x)", ABC),
        ("x.new_ones(2, 3, 4)", (None,) * 3),
        ("x.rename(b='y')", ("a", "y", "c")),
        ("x.rename(..., 'z')", ("a", "b", "z")),
        ("torch.ones(1, 2, 3).refine_names('p', ..., 'q')", ("p", None, "q")),
        ("x.flatten(['b', 'c'], 'bc')", ("a", "bc")),
        ("x.flatten('a', 'a', 'z')", ("z", "b", "c")),
        ("x.unflatten('c', [('p', 2), ('q', -1)])", ("a", "b", "p", "q")),
        ("x.align_to('c', 'new', ...)", ("c", "new", "a", "b")),
        ("torch.tensor([[1]], names=('p', None))", ("p", None)),
        ("torch.full((1,), 2, names=['p'])", ("p",)),
        ("pickle.loads(pickle.dumps(x))", ABC),
        ("copy.deepcopy(x)", ABC),
        ("torch.nn.Parameter(x).data", ABC),
    ],
)
def test_names_of_results(expression, names):
    x = cube()
    assert eval(expression, {"torch": torch, "x": x, "named": named, "pickle": pickle, "copy": copy}).names == names
    assert x.names == ABC


@pytest.mark.parametrize(
    "expression",
    [
        "x.sum('z')",
        "x.rename(None).sum('a')",
        "x.add_(torch.ones(4, names=('b',)))",
        "torch.add(x.rename(a='z'), 1, out=x)",
        "named('a', None) + named('a')",
        "named('a', 'b') @ named('b', 'a')",
        "x.reshape(-1)",
        "x.resize_(2)",
        "x[torch.tensor([0])]",
        "x.rename_('a', 'a', 'c')",
        "x.rename_('a')",
        "x.rename_(z='y')",
        "x.rename_(a='not a name')",
        "x.refine_names('z', ...)",
        "x.align_to('a', 'b')",
        "x.flatten(['a', 'c'], 'z')",
        "torch.ones(2, names=('a', 'b'))",
    ],
)
def test_refusals_change_nothing(expression):
    x = cube()
    with pytest.raises(RuntimeError, match="expected"):
        eval(expression, {"torch": torch, "x": x, "named": named})
    assert x.names == ABC
    assert torch.equal(x, cube())


@given(st.sampled_from(["sum", "mean", "amax", "prod", "var", "logsumexp", "cumsum", "softmax"]), st.integers(0, 2))
def test_a_name_acts_as_its_position(operator, dim):
    x = cube()
    assert torch.equal(getattr(x, operator)(ABC[dim]).rename(None), getattr(x.rename(None), operator)(dim))
    assert (x.size(ABC[dim]), x.stride(ABC[dim])) == (x.size(dim), x.stride(dim))


@given(st.permutations(range(3)))
def test_align_to_permutes(order):
    x = cube()
    assert torch.equal(x.align_to(*(ABC[dim] for dim in order)).rename(None), x.rename(None).permute(order))


def test_gradients_flow_and_have_no_names():
    leaf = torch.tensor([[1.0, 2.0], [3.0, 4.0]], names=("a", "b"), requires_grad=True)
    (leaf.align_to("b", "a").square().sum("a") * torch.tensor([1.0, 10.0], names=("b",))).sum().backward()
    assert leaf.grad.tolist() == [[2.0, 40.0], [6.0, 80.0]]
    assert not leaf.grad.has_names()


def test_repr_shows_names():
    assert repr(named("a")) == "tensor([1., 1., 1.], names=('a',))"
