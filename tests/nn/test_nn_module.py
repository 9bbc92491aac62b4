"""Hooks, custom state, dict containers and the other parts of `nn` that need no reference."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from scipy import stats

import rtensor as torch
from rtensor import nn
from rtensor.nn.modules._conversion import _parse_to


class Scale(nn.Module):
    def forward(self, input, factor=1):
        return input * factor


def test_forward_hooks_replace_values_in_order_until_removed():
    module = Scale()
    handles = [
        module.register_forward_pre_hook(lambda _, args: args[0] + 1),
        module.register_forward_pre_hook(lambda _, args, kwargs: (args, {"factor": 10}), with_kwargs=True),
        module.register_forward_hook(lambda _, args, output: output + args[0]),
        module.register_forward_hook(lambda _, a, kwargs, out: out * kwargs["factor"], prepend=True, with_kwargs=True),
    ]
    assert module(1) == 202
    for handle in handles * 2:
        handle.remove()
    with module.register_forward_hook(lambda *_: 5):
        assert module(1) == 5
    assert module(1) == 1


def test_a_hook_may_remove_itself():
    module = Scale()
    handle = module.register_forward_hook(lambda *_: handle.remove() or 7)
    assert [module(1), module(1)] == [7, 1]


def test_only_always_call_hooks_see_a_failure():
    module, seen = Scale(), []
    module.register_forward_hook(lambda *_: seen.append("usual"))
    module.register_forward_hook(lambda _, args, output: seen.append(output), always_call=True)
    with pytest.raises(TypeError):
        module(None)
    assert seen == [None]


def test_backward_hooks_keep_the_calls_of_a_module_apart():
    module, seen = Scale(), []
    module.register_full_backward_hook(lambda _, into, out: seen.append((into[0].item(), into[1], out[0].item())))
    x = torch.ones((), requires_grad=True)
    module(module(x, 2), 3).backward()
    assert seen == [(3, None, 1), (6, None, 3)]
    module.register_full_backward_pre_hook(lambda _, grads: grads * 2)
    with pytest.raises(RuntimeError, match="tuple of 1 gradients, got 2"):
        module(x, 2).backward()


class Recorder(nn.Linear):
    """Keeps a tensor of its own graph, and has a hook that refers to it."""

    def __init__(self):
        super().__init__(2, 2)
        self.register_full_backward_hook(self.record)

    def record(self, _, grad_input, grad_output):
        self.grads = grad_output

    def forward(self, input):
        self.hidden = super().forward(input)
        return self.hidden.tanh()


@pytest.mark.parametrize("passes", ["none", "plain", "create_graph"])
def test_backward_hooks_do_not_keep_their_module_alive(passes):
    model = nn.Sequential(Recorder())
    model.loss = model(torch.ones(2, requires_grad=True)).square().sum()
    if passes != "none":
        torch.autograd.grad(model.loss, model[0].weight, create_graph=passes == "create_graph")
    references = weakref.ref(model), weakref.ref(model[0])
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_pass_that_stops_short_of_the_inputs_leaves_no_graph_behind():
    layer = nn.Linear(2, 2)

    def hook(*_):
        return None

    with layer.register_full_backward_hook(hook):
        loss = layer(torch.ones(2, requires_grad=True)).square().sum()
    torch.autograd.grad(loss, layer.weight, create_graph=True)
    reference = weakref.ref(hook)
    del hook, loss
    assert reference() is None


def test_backward_hooks_outlive_their_module_and_their_handle():
    def reversed_gradient(x):
        module = Scale()
        module.strength = 3
        with module.register_full_backward_hook(lambda module, into, _: (into[0] * -module.strength,)):
            return module(x)

    x = torch.ones((), requires_grad=True)
    y = reversed_gradient(x)
    for _ in range(2):
        gc.collect()
        assert torch.autograd.grad(y, x, retain_graph=True)[0].item() == -3


def test_hook_tables_hold_the_functions_and_removal_clears_their_options():
    module = Scale()
    handle = module.register_forward_hook(print, with_kwargs=True, always_call=True)
    assert isinstance(handle, torch.utils.hooks.RemovableHandle)
    assert module._forward_hooks == {handle.id: print}
    handle.remove()
    assert not (module._forward_hooks or module._forward_hooks_with_kwargs or module._forward_hooks_always_called)
    module._forward_hooks[handle.id + 1] = print  # as from another process
    module.register_forward_hook(repr)
    assert list(module._forward_hooks.values()) == [print, repr]


def test_a_copy_has_its_own_hooks():
    module = Scale()
    module.handle = module.register_forward_hook(lambda *_: 5)
    other = copy.deepcopy(module)
    other.handle.remove()
    assert (module(1), other(1)) == (5, 1)


def test_a_model_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        model = nn.Sequential(nn.Linear(1, 1))
        model.load_state_dict(model.state_dict())
        model[0].register_full_backward_hook(lambda *_: None)
        model(torch.ones(1, requires_grad=True)).backward()
        layer = weakref.ref(model[0])
        del model
        assert layer() is None
    finally:
        gc.enable()


def test_writes_to_the_registries_reach_the_attributes():
    model, tanh = nn.TransformerEncoderLayer(2, 1, 2), nn.Tanh()
    model._modules["dropout"] = tanh
    model.linear1._parameters["bias"] = None
    del model._modules["norm1"]
    assert (model.dropout, model.linear1.bias, hasattr(model, "norm1")) == (tanh, None, False)
    model._modules = {"only": tanh}
    assert (list(model.children()), model.only, hasattr(model, "dropout")) == ([tanh], tanh, False)


def test_members_by_dotted_name():
    model, tanh = nn.Sequential(nn.Sequential(nn.BatchNorm1d(2))), nn.Tanh()
    assert model.get_parameter("0.0.bias") is model[0][0].bias
    assert model.get_buffer("0.0.running_var") is model[0][0].running_var
    model.set_submodule("0.0", tanh)
    assert model.get_submodule("0.0") is tanh
    with pytest.raises(AttributeError, match="no child module named '1'"):
        model.set_submodule("0.1", tanh, strict=True)


def test_buffers_by_assignment_and_conversions():
    conv = nn.Conv2d(2, 2, 2)
    conv.kept, conv.transient = nn.Buffer(torch.tensor(1)), nn.Buffer(torch.ones(1), persistent=False)
    assert list(conv.state_dict()) == ["weight", "bias", "kept"]
    assert conv.to(memory_format=torch.channels_last).weight.stride() == (8, 1, 4, 2)
    assert (conv.bfloat16().transient.dtype, conv.kept.dtype) == (torch.bfloat16, torch.int64)
    assert conv.type(torch.float64).kept.dtype == torch.float64
    before = conv.weight.detach()
    assert conv.to_empty(device="cpu").weight.data_ptr() != before.data_ptr()


def test_state_dict_hooks_rename_and_forgive_keys():
    source, target, seen = nn.Sequential(nn.Linear(1, 1)), nn.Sequential(nn.Linear(1, 1)), []

    def rename(old, new):
        return lambda _, state, prefix, *rest: state.update({prefix + new: state.pop(prefix + old)})

    source[0].register_state_dict_pre_hook(lambda _, prefix, keep_vars: seen.append(prefix))
    source[0].register_state_dict_post_hook(rename("weight", "w"))
    target[0].register_load_state_dict_pre_hook(rename("w", "weight"))
    target.register_load_state_dict_post_hook(lambda module, keys: seen.append(module[0].weight.item()))
    target.register_load_state_dict_post_hook(lambda _, keys: keys.missing_keys.remove("0.bias"))
    state = source.state_dict()
    del state["0.bias"]
    assert target.load_state_dict(state) == ([], [])
    assert (list(state), seen) == (["0.w"], ["0.", source[0].weight.item()])


def test_extra_state():
    class Labelled(nn.Module):
        def get_extra_state(self):
            return self.label

        def set_extra_state(self, state):
            self.label = state

    model = nn.Sequential(Labelled())
    model.load_state_dict({"0._extra_state": "text"})
    assert model.state_dict() == {"0._extra_state": "text"}
    assert model.load_state_dict({}, strict=False).missing_keys == ["0._extra_state"]


def test_batch_norm_loads_without_its_counter_and_counts_no_refused_batch():
    norm = nn.BatchNorm1d(2)
    assert norm.load_state_dict({key: torch.ones(2) for key in norm.state_dict() if "num" not in key}) == ([], [])
    with pytest.raises(RuntimeError):
        norm(torch.ones(4, 3))
    assert norm.num_batches_tracked.item() == 0


def test_module_dict():
    modules = nn.ModuleDict({"b": nn.Tanh(), "a": nn.ReLU()})
    modules["c"] = modules.pop("b")
    assert list(modules) == list(dict(modules.named_children())) == ["a", "c"]
    assert "b" not in modules
    assert not hasattr(modules, "b")


def test_parameter_containers():
    listed, named = nn.ParameterList([torch.ones(1)]), nn.ParameterDict({"b": torch.ones(1), "a": None})
    listed += [torch.ones(2)]
    listed[-2] = named.setdefault("c", torch.ones(3))
    del named["b"]
    model = pickle.loads(pickle.dumps(nn.ModuleList([listed, named, named.copy()])))
    assert list(model.state_dict()) == ["0.0", "0.1", "1.c", "2.c"]
    assert [len(parameter) for parameter in model.parameters()] == [3, 2]
    assert named.popitem()[0] == "c"
    with pytest.raises(KeyError, match="already exists"):
        named["training"] = torch.ones(1)


@pytest.mark.parametrize(("a", "b"), [(-1, 4), (0.9, 1.1), (21, 30), (-np.inf, -20)])
def test_trunc_normal_has_its_distribution_even_in_the_tails(a, b):
    torch.manual_seed(0)
    values = nn.init.trunc_normal_(torch.empty(4000), 1, 2, a, b).numpy()
    assert stats.kstest(values, stats.truncnorm((a - 1) / 2, (b - 1) / 2, 1, 2).cdf).pvalue > 0.001


def test_packing_refuses_lengths_that_do_not_fit():
    for lengths in ([4, 1], [2], [2**62, 1]):
        with pytest.raises(RuntimeError, match="expected 2 lengths from 1 to 3"):
            nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2), lengths)


def test_a_non_finite_norm_is_refused_before_clipping():
    parameter = nn.Parameter(torch.ones(2))
    parameter.grad = torch.tensor([1, torch.inf])
    with pytest.raises(RuntimeError, match="finite"):
        nn.utils.clip_grad_norm_(parameter, 1, error_if_nonfinite=True)
    assert parameter.grad[0].item() == 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_layers_that_hold_functions_or_hooks_can_be_copied(duplicate):
    model = nn.Sequential(nn.TransformerEncoderLayer(2, 1, 2), nn.utils.weight_norm(nn.Linear(2, 2))).eval()
    input = torch.arange(6.0).view(3, 2)
    assert duplicate(model)(input).equal(model(input))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_channel_dropout_drops_whole_channels_in_training_only(rank):
    torch.manual_seed(0)
    dropout, input = getattr(nn, f"Dropout{rank}d")(), torch.ones(4, 8, *[2] * rank)
    assert {tuple(channel.unique().tolist()) for channel in dropout(input).flatten(0, 1)} == {(0,), (2,)}
    assert dropout.eval()(input).equal(input)


def test_each_form_of_the_arguments_of_to():
    meta, half = torch.device("meta"), torch.float16
    assert _parse_to("meta", half, True) == (meta, half, True, None)
    assert _parse_to(half, True) == (None, half, True, None)
    assert _parse_to(torch.empty(1, dtype=half, device=meta)) == (meta, half, False, None)
    assert _parse_to(memory_format=torch.channels_last) == (None, None, False, torch.channels_last)
    with pytest.raises(TypeError, match="expected a device before dtype"):
        _parse_to(half, half)
