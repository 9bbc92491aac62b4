"""Modules that take their shapes from their first input."""

import copy
import io
import pickle

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.nn.parameter import is_lazy


def lazy_model():
    return nn.Sequential(nn.LazyConv1d(4, 2), nn.LazyBatchNorm1d(), nn.LazyLinear(3))


def saved_and_loaded(model):
    torch.save(model, stream := io.BytesIO())
    stream.seek(0)
    return torch.load(stream, weights_only=False)


def test_the_first_call_leaves_ordinary_layers_with_the_same_parameter_objects():
    model = lazy_model().double()
    optimizer, weight = torch.optim.SGD(model.parameters(), 0.1), model[0].weight
    with torch.inference_mode():
        model(torch.ones(2, 5, 7, dtype=torch.float64))
    assert [type(layer) for layer in model] == [nn.Conv1d, nn.BatchNorm1d, nn.Linear]
    assert model[0].weight is weight and type(weight) is nn.Parameter and weight.shape == (4, 5, 2)
    assert type(model[1].running_var) is torch.Tensor and model[1].running_var.dtype == torch.float64
    assert not any(layer._forward_pre_hooks or layer._load_state_dict_pre_hooks for layer in model)
    before = weight.clone()
    model(torch.arange(70.0).double().view(2, 5, 7).sin()).square().sum().backward()
    optimizer.step()
    assert not torch.equal(weight, before)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), saved_and_loaded])
def test_a_copy_is_initialised_on_its_own(duplicate):
    model = lazy_model().double()
    assert duplicate(model)(torch.ones(2, 5, 7).double()).shape == (2, 4, 3)
    assert all(layer.has_uninitialized_params() for layer in model)
    assert model(torch.ones(2, 1, 3).double()).shape == (2, 4, 3)


def test_a_state_dict_gives_the_shapes_and_a_failed_load_takes_them_back():
    trained, model, x = lazy_model(), lazy_model(), torch.arange(70.0).view(2, 5, 7)
    model.load_state_dict(trained.state_dict())
    trained(x)
    with pytest.raises(RuntimeError, match="Unexpected key"):
        model.load_state_dict(trained.state_dict() | {"other": x})
    assert all(map(is_lazy, [*model.parameters(), model[1].running_mean]))
    with pytest.raises(RuntimeError, match="got none in the checkpoint"):
        trained.load_state_dict(model.state_dict())
    model.load_state_dict(trained.state_dict())
    assert torch.equal(model.eval()(x), trained.eval()(x))
    assert repr(model) == repr(trained)


@pytest.mark.parametrize("kind", [nn.UninitializedParameter, nn.UninitializedBuffer])
def test_an_uninitialised_tensor_refuses_work(kind):
    tensor = kind(dtype=torch.float64)
    for operation in (lambda: tensor + 1, tensor.numel, lambda: torch.cat([tensor])):
        with pytest.raises(ValueError, match="uninitialized"):
            operation()
    with pytest.raises(RuntimeError, match="uninitialized"):
        _ = tensor.shape
    tensor.materialize((2, 3))
    assert (tensor.shape, tensor.dtype, is_lazy(tensor)) == ((2, 3), torch.float64, False)


def test_an_input_that_does_not_fit_leaves_the_layer_lazy():
    layer = nn.LazyConv1d(4, 1, groups=2)
    with pytest.raises(ValueError, match="2 groups divide, got 3"):
        layer(torch.ones(3, 5))
    assert layer(torch.ones(6, 5)).shape == (4, 5)


def test_a_lazy_instance_norm_finds_the_channels_of_one_sample():
    layer = nn.LazyInstanceNorm1d()
    layer(torch.ones(3, 5))
    assert layer.num_features == 3
