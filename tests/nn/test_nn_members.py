"""Where a module keeps its members: copies, subclasses, ties, containers, and loading all or nothing."""

import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest

import rtensor as torch
from rtensor import nn

DUPLICATES = [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))]


def values(module):
    return {key: value.tolist() for key, value in module.state_dict().items()}


def cloned(module):
    return {key: value.clone() for key, value in module.state_dict().items()}


def test_the_registries_are_the_only_store():
    norm = nn.BatchNorm1d(2)
    assert not {"weight", "running_mean"} & vars(norm).keys()
    assert {"weight", "running_mean"} <= set(dir(norm))
    vars(norm)["_parameters"]["bias"] = torch.full((2,), 5.0)
    assert norm.eval()(torch.zeros(1, 2)).tolist() == [[5, 5]]
    del norm.weight
    assert not hasattr(norm, "weight")
    assert not hasattr(nn.BatchNorm1d, "weight")


def test_changing_a_shallow_copy_leaves_the_original_alone():
    model = nn.Sequential(nn.Linear(1, 1))
    model.register_buffer("cache", torch.ones(1), persistent=False)
    seen, before = [], values(model)
    model.register_load_state_dict_pre_hook(lambda module, *_: seen.append(module))
    other = copy.copy(model)
    assert other[0] is model[0]
    other[0], other.scale = nn.Tanh(), nn.Parameter(torch.ones(1))
    other.register_buffer("cache", torch.zeros(1))
    other.append(nn.ReLU()).register_forward_hook(lambda *_: "replaced")
    other.load_state_dict(other.state_dict())
    assert (values(model), model.cache.item(), seen) == (before, 1, [other])
    assert isinstance(model(torch.ones(1)), torch.Tensor)
    named = nn.ParameterDict({"a": torch.ones(1)})
    del copy.copy(named)["a"]
    assert list(named) == ["a"]


def test_layers_read_their_members_through_an_override_of_getattr():
    class Doubled(nn.Linear):
        def __getattr__(self, name):
            return super().__getattr__(name) * (2 if name == "weight" else 1)

    layer = Doubled(1, 1, dtype=torch.float64)
    layer.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.ones(1)})
    assert copy.deepcopy(layer)(torch.ones(1).double()).item() == 3


def test_a_property_keeps_its_own_error():
    class Broken(nn.Module):
        @property
        def width(self):
            return self.misspelt

    with pytest.raises(AttributeError, match="misspelt"):
        _ = Broken().width


class Slotted(nn.Module):
    __slots__ = ("label",)


@pytest.mark.parametrize("duplicate", [copy.copy, *DUPLICATES])
def test_copies_keep_slots(duplicate):
    module = Slotted()
    module.label = 4
    assert duplicate(module).label == 4


def test_layers_call_what_libraries_replace(monkeypatch):
    seen, register = [], nn.Module.register_parameter
    monkeypatch.setattr(nn.init, "kaiming_uniform_", lambda tensor, **_: seen.append(tensor.dim()))
    monkeypatch.setattr(nn.Module, "register_parameter", lambda *args: seen.append(args[1]) or register(*args))
    monkeypatch.setattr(nn.Module, "register_buffer", lambda *args: seen.append(args[1]))
    nn.Linear(1, 1), nn.Conv2d(1, 1, 1)
    nn.Module().count = nn.Buffer(torch.ones(1))
    assert seen == ["weight", "bias", 2, "weight", "bias", 4, "count"]


def tied():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model[0].register_buffer("table", torch.ones(2))
    model[1].register_buffer("table", model[0].table, persistent=False)
    return model


CONVERSIONS = [
    lambda model: model.half(),
    lambda model: model.to("cpu", torch.float64),
    lambda model: model.type(torch.float64),
    lambda model: model.to_empty(device="cpu"),
    copy.deepcopy,
]


@pytest.mark.parametrize("convert", [*CONVERSIONS, lambda model: model._apply(torch.Tensor.clone)])
def test_conversions_keep_shared_objects_shared(convert):
    model = tied()
    model[1].register_buffer("mirror", model[0].bias)
    model = convert(model)
    assert model[0].weight is model[1].weight
    assert model[0].table is model[1].table
    assert model[0].bias is model[1].mirror


@pytest.mark.parametrize("convert", CONVERSIONS)
def test_conversions_keep_shared_memory_shared(convert):
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 2))
    model[1].weight = nn.Parameter(model[0].weight.T)
    model.register_buffer("row", model[0].weight.detach()[1])
    model = convert(model)
    model[0].weight.detach().copy_(torch.arange(6).view(3, 2))
    assert (model[1].weight.tolist(), model.row.tolist()) == ([[0, 2, 4], [1, 3, 5]], [2, 3])


def test_a_memory_format_keeps_ties_and_interleaved_parts_are_separated():
    model = nn.Sequential(nn.Conv2d(2, 2, 2), nn.Conv2d(2, 2, 2))
    model[1].weight.data = model[0].weight.data
    model.left, model.right = map(nn.Parameter, torch.ones(2, 4).chunk(2, 1))
    for dtype in (torch.float32, torch.float64):
        model.to(dtype, memory_format=torch.channels_last)
        assert model[0].weight.data_ptr() == model[1].weight.data_ptr()
        assert model[1].weight.is_contiguous(memory_format=torch.channels_last)
    assert model.left.is_contiguous()


@pytest.mark.parametrize("left_out", [None, "0.weight", "1.weight"])
@pytest.mark.parametrize("has_hook", [False, True])
def test_assignment_keeps_ties(left_out, has_hook):
    model, source = tied(), tied()
    source[0].table += 1
    if has_hook:
        model[1].register_load_state_dict_pre_hook(lambda *_: None)
    state = {key: value for key, value in cloned(source).items() if key != left_out}
    model.load_state_dict(state, strict=False, assign=True)
    assert values(model) == values(source)
    assert model[0].weight is model[1].weight
    assert model[0].table is model[1].table


def test_different_values_for_tied_tensors():
    model = tied()
    state = cloned(model) | {"0.weight": torch.zeros(2, 2), "1.weight": torch.ones(2, 2)}
    with pytest.warns(UserWarning, match="both get those of the second"):
        model.load_state_dict(state)
    with pytest.warns(UserWarning, match="no longer tied"):
        model.load_state_dict(state, assign=True)
    assert [layer.weight.sum().item() for layer in model] == [0, 4]


def test_loading_a_permutation_of_the_models_own_tensors():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    first, second = map(values, model)
    model.load_state_dict(model[1].state_dict(prefix="0.") | model[0].state_dict(prefix="1."))
    assert list(map(values, model)) == [second, first]


class Resizing(nn.Module):
    label = "old"

    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(1))

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        self.seen.resize_(state[prefix + "seen"].shape)
        super()._load_from_state_dict(state, prefix, {}, *rest)

    def get_extra_state(self):
        return self.label

    def set_extra_state(self, state):
        self.label = state


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("fault", ["shape", "key", "hook"])
def test_a_failed_load_is_undone_despite_overrides(fault, assign):
    model = nn.Sequential(nn.Linear(1, 1), Resizing(), nn.Linear(1, 1))
    weight, before = model[0].weight, values(model[::2])
    state = {key: value + 1 for key, value in model[::2].state_dict().items()}
    state |= {"1.seen": torch.ones(3), "1._extra_state": "new"}
    state |= {"shape": {"2.bias": torch.ones(2)}, "key": {"other": torch.ones(1)}, "hook": {}}[fault]
    if fault == "hook":
        model.register_load_state_dict_post_hook(lambda *_: torch.ones(2).view(3))
    with pytest.raises(RuntimeError):
        model.load_state_dict(state, assign=assign)
    assert (values(model[::2]), model[1].seen.tolist(), model[1].label) == (before, [0], "old")
    assert model[0].weight is weight


@pytest.mark.parametrize("fault", ["sparse", "expanded", "read-only"])
def test_a_write_that_is_refused_undoes_the_others(fault):
    model = nn.Linear(2, 2)
    state = {key: value + 1 for key, value in model.state_dict().items()}
    if fault == "sparse":
        state["bias"] = state["bias"].to_sparse()
    elif fault == "expanded":
        model.bias.data = torch.zeros(1).expand(2)
    else:
        model.bias.data = torch.from_numpy(np.frombuffer(bytes(8), np.float32))
    before = values(model)
    with pytest.raises(RuntimeError, match="copy_"):
        model.load_state_dict(state)
    assert values(model) == before


def test_versions_reach_each_module_and_its_hooks():
    model, seen = nn.Sequential(nn.Sequential(nn.BatchNorm1d(1, momentum=None))), []
    model[0][0]._register_state_dict_hook(lambda _, state, prefix, metadata: metadata.update(note=prefix))
    model[0][0]._register_load_state_dict_pre_hook(lambda state, prefix, metadata, *_: seen.append(dict(metadata)))
    state = copy.deepcopy(model.state_dict())
    assert state._metadata == {"": {"version": 1}, "0": {"version": 1}, "0.0": {"version": 2, "note": "0.0."}}
    del state["0.0.num_batches_tracked"]
    assert model.load_state_dict(state, strict=False).missing_keys == ["0.0.num_batches_tracked"]
    assert model.load_state_dict(dict(state)).missing_keys == []
    assert seen == [state._metadata["0.0"], {}]


def test_only_a_private_state_dict_hook_may_return_a_dict():
    module = nn.Module()
    module._register_state_dict_hook(lambda *_: {"other": 1})
    assert module.state_dict() == {"other": 1}
    module.register_state_dict_post_hook(lambda *_: {})
    with pytest.raises(RuntimeError, match="expected a hook to return None"):
        module.state_dict()


@pytest.mark.parametrize("duplicate", DUPLICATES)
@pytest.mark.parametrize("normalise", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_a_normalised_layer_is_copied_in_mid_training(normalise, duplicate):
    torch.manual_seed(0)
    model, x = nn.Sequential(normalise(nn.Linear(3, 2))), torch.randn(4, 3)
    loss = model(x).sum()
    other = duplicate(model)
    other(x).sum().backward()
    assert all(parameter.grad is None for parameter in model.parameters())
    assert all(parameter.grad is not None for parameter in other.parameters())
    loss.backward()
    assert model[0].weight.grad_fn is not None


@pytest.mark.parametrize("make", [nn.ModuleList, lambda modules: nn.Sequential(*modules)])
def test_long_containers_behave_as_lists(make):
    expected = [nn.Identity() for _ in range(300)]
    modules = make(expected)
    edits = [
        lambda items, new: items.append(new),
        lambda items, new: items.insert(100, new),
        lambda items, new: items.insert(len(items), new),
        lambda items, new: items.__setitem__(-150, new),
        lambda items, new: items.pop(-1),
        lambda items, new: items.pop(120),
        lambda items, new: items.__delitem__(slice(5, 200, 7)),
    ]
    for edit in edits:
        new = nn.Identity()
        edit(modules, new)
        edit(expected, new)
        assert [modules[at] for at in range(-len(expected), len(expected))] == expected * 2
        assert list(modules[250:20:-3]) == expected[250:20:-3]
        assert list(modules._modules) == list(map(str, range(len(expected))))
    with pytest.raises(IndexError):
        modules[len(expected)]


class Counting(dict):
    visits = 0

    def __iter__(self):
        for key in super().__iter__():
            self.visits += 1
            yield key


@pytest.mark.parametrize("is_named", [False, True])
def test_indexing_does_not_walk_the_container(is_named):
    layers = [nn.Identity() for _ in range(1000)]
    modules = (
        nn.Sequential(OrderedDict((f"n{at}", x) for at, x in enumerate(layers))) if is_named else nn.ModuleList(layers)
    )
    modules._modules = counting = Counting(modules._modules)
    assert [modules[at] for at in range(1000)] == layers
    assert counting.visits < 10_000
    del modules._modules[next(iter(counting))]
    assert modules[500] is layers[501]
