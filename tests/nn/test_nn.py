"""Modules, layers, losses and initialisation."""

import copy
import math
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import rtensor as torch
from rtensor import nn

X = np.array([[0.5, -1.0, 2.0], [-0.25, 3.0, 0.0]])
LOG_P = X - np.log(np.exp(X).sum(1, keepdims=True))


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 3, bias=False))
        self.scale = nn.Parameter(torch.ones(()))
        self.first = self.body[0]
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("cache", torch.zeros(2), persistent=False)

    def forward(self, input: torch.Tensor) -> Any:
        return self.body(input) * self.scale


def values(module: nn.Module) -> dict[str, Any]:
    return {key: tensor.tolist() for key, tensor in module.state_dict().items()}


def test_parameter_is_a_leaf_over_the_same_memory() -> None:
    data = torch.zeros(2)
    parameter = nn.Parameter(data)
    data[0] = 1
    assert parameter.is_leaf
    assert not data.requires_grad
    assert type(parameter * 2) is torch.Tensor
    assert repr(parameter) == "Parameter containing:\ntensor([1., 0.], requires_grad=True)"


def test_traversal_visits_shared_members_once() -> None:
    net = Net()
    assert list(dict(net.named_parameters())) == ["scale", "body.0.weight", "body.0.bias", "body.2.weight"]
    assert list(dict(net.named_parameters("net", recurse=False))) == ["net.scale"]
    assert list(dict(net.named_modules())) == ["", "body", "body.0", "body.1", "body.2"]
    assert list(dict(net.named_buffers())) == ["count", "cache"]
    visited: list[nn.Module] = []
    net.body.apply(visited.append)
    assert visited == [*net.body, net.body]


def test_assignment_keeps_the_registries_in_step() -> None:
    net: Any = Net()
    net.count = torch.tensor(5)
    net.cache = nn.Parameter(torch.ones(1))
    net.scale = None
    del net.body, net.first
    assert values(net) == {"cache": [1.0], "count": 5}
    assert not hasattr(net, "body")


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda net: setattr(net, "scale", torch.ones(())), TypeError),
        (lambda net: setattr(net, "body", 3), TypeError),
        (lambda net: net.register_buffer("scale", torch.ones(1)), KeyError),
        (lambda net: net.register_parameter("a.b", None), KeyError),
        (lambda net: net.add_module("train", nn.ReLU()), KeyError),
        (lambda net: net.body.extend([nn.Linear(1, 1), 3]), TypeError),
        (lambda net: net.body.pop(3), IndexError),
        (lambda net: net.to(torch.int32), TypeError),
        (lambda net: net.train("no"), ValueError),
    ],
)
def test_bad_input_changes_nothing(action: Callable[[Net], object], error: type[Exception]) -> None:
    net = Net()
    before = values(net)
    with pytest.raises(error):
        action(net)
    assert values(net) == before


def test_incomplete_subclasses() -> None:
    with pytest.raises(AttributeError, match="before Module"):
        nn.Module.__new__(nn.Module).child = nn.ReLU()
    with pytest.raises(NotImplementedError, match="forward"):
        nn.Module()(1)


@pytest.mark.parametrize("assign", [False, True])
def test_state_dict_round_trip(assign: bool) -> None:
    source, target = Net(), Net()
    state = source.state_dict()
    assert " ".join(state) == "scale count body.0.weight body.0.bias body.2.weight first.weight first.bias"
    assert repr(target.load_state_dict(state, assign=assign)) == "<All keys matched successfully>"
    assert values(target) == values(source)
    assert all(parameter.requires_grad for parameter in target.parameters())
    state["scale"].fill_(3)
    assert target.scale.item() == (3 if assign else 1)


def test_load_state_dict_reports_every_fault_and_loads_nothing() -> None:
    net = Net()
    before = values(net)
    state = Net().state_dict() | {"other": torch.ones(1)}
    del state["count"]
    with pytest.raises(RuntimeError, match=r'(?s)Missing.*"count".*Unexpected.*"other".*size mismatch for scale'):
        net.load_state_dict(state | {"scale": torch.ones(2)})
    assert values(net) == before
    assert net.load_state_dict(state, strict=False) == (["count"], ["other"])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_are_independent_and_keep_sharing(duplicate: Callable[[Net], Net]) -> None:
    net = Net()
    other = duplicate(net)
    assert values(other) == values(net)
    assert other.first is other.body[0]
    assert other.scale is next(other.parameters())
    assert type(other.scale) is nn.Parameter
    nn.init.zeros_(other.scale)
    assert net.scale.item() == 1


def test_casting_keeps_parameter_objects_and_integer_buffers() -> None:
    net = Net()
    scale = net.scale
    net(torch.ones(1, 3)).sum().backward()
    assert net.double().scale is scale
    assert scale.grad is not None
    assert (scale.dtype, scale.grad.dtype, net.cache.dtype) == (torch.float64,) * 3
    assert net.count.dtype == torch.int64
    net(torch.tensor(X)).sum().backward()
    assert net.to("cpu", torch.float16).cache.dtype == torch.float16
    assert net.to(torch.ones(1)).scale.dtype == torch.float32


def test_zero_grad_and_freezing() -> None:
    net: Any = Net()
    net(torch.ones(1, 3)).sum().backward()
    net.zero_grad(set_to_none=False)
    assert net.first.bias.grad.tolist() == [0, 0, 0]
    net.zero_grad()
    assert all(parameter.grad is None for parameter in net.parameters())
    assert not net.requires_grad_(False)(torch.ones(1, 3)).requires_grad


def test_containers() -> None:
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    named = nn.Sequential(OrderedDict[str, nn.Module](a=a, b=b))
    assert named.b is named[-1] is b
    assert dict(named[1:].named_children()) == {"b": b}
    assert list(nn.Sequential(a, b)[1:].append(c)) == [b, c]
    modules = nn.ModuleList([a, c]).insert(1, b)
    assert modules.pop(0) is a
    assert dict(modules.named_children()) == {"0": b, "1": c}


def test_repr() -> None:
    assert repr(nn.Sequential(nn.ModuleList([nn.Tanh(), nn.Tanh(), nn.Dropout()]), nn.Linear(1, 2))) == (
        "Sequential(\n"
        "  (0): ModuleList(\n"
        "    (0-1): 2 x Tanh()\n"
        "    (2): Dropout(p=0.5, inplace=False)\n"
        "  )\n"
        "  (1): Linear(in_features=1, out_features=2, bias=True)\n"
        ")"
    )


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        (nn.Identity(5), X),
        (nn.Flatten(0), X.ravel()),
        (nn.ReLU(), np.maximum(X, 0)),
        (nn.Tanh(), np.tanh(X)),
        (nn.Sigmoid(), 1 / (1 + np.exp(-X))),
        (nn.Softmax(1), np.exp(LOG_P)),
        (nn.LogSoftmax(-1), LOG_P),
        (nn.Sequential(nn.Dropout()).eval(), X),
    ],
)
def test_layers(module: nn.Module, expected: Any) -> None:
    np.testing.assert_allclose(module(torch.tensor(X)).numpy(), expected)


def test_linear() -> None:
    layer: Any = nn.Linear(3, 4, dtype=torch.float64)
    output = layer(torch.tensor(X))
    output.sum().backward()
    weight, bias = layer.weight.detach().numpy(), layer.bias.detach().numpy()
    np.testing.assert_allclose(output.detach().numpy(), X @ weight.T + bias)
    np.testing.assert_allclose(layer.weight.grad.numpy(), np.tile(X.sum(0), (4, 1)))


def test_a_seed_gives_the_weights_of_pytorch() -> None:
    torch.manual_seed(0)
    state = values(nn.Linear(2, 1))
    np.testing.assert_allclose([*state["weight"][0], *state["bias"]], [-0.0053, 0.3793, -0.5820], atol=1e-4)


def test_dropout_rescales_what_it_keeps() -> None:
    torch.manual_seed(0)
    output = nn.Dropout(0.75)(torch.ones(4000)).numpy()
    assert set(output) == {0, 4}
    assert output.mean() == pytest.approx(1, abs=0.1)


def test_losses() -> None:
    x, target, weight = torch.tensor(X), torch.tensor([2, 0]), torch.tensor([1.0, 2.0, 3.0]).double()
    picked = -LOG_P[[0, 1], [2, 0]]
    assert nn.MSELoss(reduction="sum")(x, 3 * x).item() == pytest.approx(4 * (X**2).sum())
    assert nn.NLLLoss(ignore_index=0)(torch.tensor(LOG_P), target).item() == pytest.approx(picked[0])
    assert nn.CrossEntropyLoss(weight)(x, target).item() == pytest.approx(np.average(picked, weights=[3, 1]))
    smoothed = nn.CrossEntropyLoss(reduction="none", label_smoothing=0.2)(x, target)
    np.testing.assert_allclose(smoothed.numpy(), 0.8 * picked - 0.2 * LOG_P.mean(1))


@pytest.mark.parametrize(
    ("fill", "options", "variance"),
    [
        (nn.init.xavier_uniform_, {"gain": 2}, 8 / 600),
        (nn.init.xavier_normal_, {}, 2 / 600),
        (nn.init.kaiming_uniform_, {"a": 1}, 1 / 200),
        (nn.init.kaiming_normal_, {"mode": "fan_out", "nonlinearity": "tanh"}, 25 / 9 / 400),
    ],
)
def test_initial_spread(fill: Callable[..., torch.Tensor], options: dict[str, Any], variance: float) -> None:
    torch.manual_seed(0)
    weight = nn.Parameter(torch.empty(100, 50, 4))
    assert fill(weight, **options) is weight
    assert weight.detach().numpy().std() == pytest.approx(math.sqrt(variance), rel=0.03)
    with pytest.raises(ValueError, match="at least 2 dimensions"):
        fill(torch.empty(3))


def test_each_spelling_of_margin_ranking_loss_has_its_own_default_reduction():
    arguments = torch.zeros(2), torch.tensor([1.0, 3.0]), torch.ones(2)
    assert torch.margin_ranking_loss(*arguments).tolist() == [1, 3]
    assert torch.native.margin_ranking_loss_ttt(*arguments).item() == 2
    assert nn.functional.margin_ranking_loss(*arguments).item() == 2
