"""Parametrisations, pruning, stateless calls, fusion, and batches that are divided."""

import copy
import pickle

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.nn import functional
from rtensor.nn.parallel.data_parallel import _run_shares
from rtensor.nn.parallel.scatter_gather import gather, scatter_kwargs
from rtensor.nn.utils import parametrizations, parametrize, prune, stateless
from rtensor.testing import assert_close


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


class Halved(nn.Module):
    def forward(self, x):
        return x / 2

    def right_inverse(self, x):
        return x * 2


def test_a_parametrization_keeps_the_parameter_object_and_leaves_copies_alone():
    layer = nn.Linear(2, 3)
    weight, values = layer.weight, layer.weight.clone()
    parametrize.register_parametrization(layer, "weight", Halved())
    assert layer.parametrizations.weight.original is weight and torch.equal(weight, values * 2)
    other = copy.deepcopy(layer)
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear and layer.weight is weight and torch.equal(weight, values)
    assert torch.equal(other.weight, values)
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(other)
    with pytest.raises(KeyError, match="parametrized"):
        other.weight = weight


def test_a_refused_parametrization_changes_nothing():
    class Flattened(Halved):
        def forward(self, x):
            return x.flatten()

    layer = nn.Linear(2, 3)
    values = layer.weight.clone()
    with pytest.raises(ValueError, match=r"shape \[3, 2\]"):
        parametrize.register_parametrization(layer, "weight", Flattened())
    assert type(layer) is nn.Linear and torch.equal(layer.weight, values)


def test_a_cached_tensor_is_computed_once_and_follows_assignments():
    layer = parametrize.register_parametrization(nn.Linear(2, 3), "bias", Halved())
    with parametrize.cached():
        assert layer.bias is layer.bias
        layer.bias = torch.ones(3)
        assert layer.bias.tolist() == [1, 1, 1]
    assert layer.bias is not layer.bias


def test_weight_norm_loads_the_older_keys():
    old, new = (
        nn.Sequential(norm(nn.Conv1d(2, 3, 2), dim=2)) for norm in (nn.utils.weight_norm, parametrizations.weight_norm)
    )
    new = copy.deepcopy(new)
    new.load_state_dict(old.state_dict())
    assert_close(new[0].weight, old[0].weight)


@pytest.mark.parametrize("kind", ["matrix_exp", "cayley", "householder"])
def test_an_orthogonal_weight_stays_so_under_weight_decay(kind):
    layer = parametrizations.orthogonal(nn.Linear(5, 3), orthogonal_map=kind)
    optimizer = torch.optim.SGD(layer.parameters(), 0.1, weight_decay=0.1)
    layer(torch.randn(4, 5)).sum().backward()
    optimizer.step()
    assert_close(layer.weight @ layer.weight.T, torch.eye(3))


def test_pruned_weights_stay_zero_and_can_be_copied():
    layer = nn.MultiheadAttention(4, 2)
    prune.l1_unstructured(layer.out_proj, "weight", 0.5)
    layer = pickle.loads(pickle.dumps(copy.deepcopy(layer)))
    optimizer, x = torch.optim.SGD(layer.parameters(), 0.1), torch.randn(3, 4)
    for _ in range(2):
        layer(x, x, x)[0].sum().backward()
        optimizer.step()
    with pytest.raises(ValueError, match="the 8 that are left"):
        prune.random_unstructured(layer.out_proj, "weight", 9)
    assert prune.remove(layer.out_proj, "weight").weight.count_nonzero() == 8
    assert not prune.is_pruned(layer)


def test_a_stateless_call_restores_the_module_after_an_error():
    layer = nn.Linear(2, 3)
    weight = layer.weight
    with pytest.raises(RuntimeError):
        stateless.functional_call(layer, {"weight": torch.ones(5, 5), "extra": torch.ones(1)}, torch.ones(2))
    with pytest.raises(RuntimeError, match=r"Missing key\(s\): \['bias'\]"):
        stateless.functional_call(layer, {"weight": weight}, torch.ones(2), strict=True)
    assert layer.weight is weight and not hasattr(layer, "extra")


@pytest.mark.parametrize("kind", [nn.Conv1d, nn.ConvTranspose1d])
def test_a_fused_convolution_with_groups(kind):
    model, x = nn.Sequential(kind(4, 6, 2, groups=2, bias=False), nn.BatchNorm1d(6)), torch.randn(3, 4, 5)
    model(x)
    assert_close(nn.utils.fuse_conv_bn_eval(*model.eval())(x), model(x))


def test_shares_of_a_batch_give_the_whole_batchs_results():
    class Model(nn.Linear):
        def forward(self, x, *, scale):
            return {"y": (super().forward(x) * scale, None)}

    model, x, devices = Model(2, 3), torch.randn(5, 2), [torch.device("cpu")] * 4
    outputs = _run_shares(model, *scatter_kwargs((x,), {"scale": 2}, devices), devices)
    assert len(outputs) == 3
    joined, whole = gather(outputs, "cpu")["y"][0], model(x, scale=2)["y"][0]
    assert_close(*([y, torch.autograd.grad(y.square().sum(), model.weight)] for y in (joined, whole)))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_a_chunked_loss_keeps_no_logits(reduction):
    x, matrix = torch.randn(8, 2, requires_grad=True), torch.randn(50, 2, requires_grad=True)
    target, sizes = torch.tensor([1, 2, -100, 4, 49, 0, 0, 7]), []
    settings = {"weight": torch.rand(50), "label_smoothing": 0.1, "reduction": reduction}
    options = nn.LinearCrossEntropyOptions(batch_chunk_size=3)
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: (sizes.append(saved.numel()), saved)[1], lambda x: x):
        chunked = functional.linear_cross_entropy(x, matrix, target, options=options, **settings)
    assert max(sizes, default=0) <= matrix.numel()
    whole = functional.cross_entropy(x @ matrix.T, target, **settings)
    assert_close(*([loss, torch.autograd.grad(loss.sum(), (x, matrix))] for loss in (chunked, whole)))


def test_a_reduction_is_not_taken_for_size_average():
    with pytest.raises(TypeError, match="pass reduction by keyword"):
        nn.MSELoss("sum")
    with pytest.warns(UserWarning, match="reduction='sum'"):
        assert nn.MSELoss(False).reduction == "sum"


def test_a_global_hook_may_run_after_an_error():
    seen = []
    hook = nn.modules.module.register_module_forward_hook(lambda *args: seen.append(args[-1]), always_call=True)
    with hook, pytest.raises(RuntimeError):
        nn.Linear(2, 2)(torch.ones(3))
    nn.Tanh()(torch.ones(1))
    assert seen == [None]
