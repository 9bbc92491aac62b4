"""`compile`, `jit.script` and `jit.trace` give callables that run the same Python code."""

import copy
import io
import pickle
import typing

import pytest
import torch
from torch import nn

WRAPPERS = {
    "compile": torch.compile,
    "compile with options": torch.compile(mode="max-autotune", fullgraph=True),
    "script": torch.jit.script,
    "trace": lambda code: torch.jit.trace(func=code, example_inputs=torch.ones(2)),
    "freeze": lambda code: torch.jit.freeze(mod=torch.jit.script(code)),
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
each_with_modes = pytest.mark.parametrize("wrap", [torch.compile, torch.jit.script])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.scale = nn.Linear(2, 3), 2

    def forward(self, x):
        return self.layer(x) * self.scale * (1 if self.training else -1)

    def width(self):
        return self.layer.out_features


def through_checkpoint(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@each_wrapper
def test_a_function_takes_each_branch(wrap):
    magnitude = wrap(lambda x: x if x.sum() > 0 else -x)
    assert magnitude(torch.ones(2)).tolist() == magnitude(-torch.ones(2)).tolist() == [1, 1]


@each_with_modes
def test_a_module_shares_its_state_and_trains(wrap):
    net, x = Net(), torch.ones(2)
    wrapped = wrap(net)
    wrapped(x).sum().backward()
    assert net.layer.bias.grad.tolist() == [2, 2, 2] and wrapped.width() == 3
    assert list(map(id, wrapped.parameters())) == list(map(id, net.parameters()))
    wrapped.scale = 5
    wrapped.eval()
    assert not net.training and net.scale == 5 and torch.equal(wrapped(x), net.layer(x) * -5)
    net.train()
    assert wrapped.training and not hasattr(wrapped, "nonsense")


@each_wrapper
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net)), through_checkpoint])
def test_a_copy_is_independent(wrap, clone):
    wrapped, x = wrap(Net().eval()), torch.ones(2)
    expected, other = wrapped(x), clone(wrapped)
    nn.init.zeros_(wrapped.layer.weight)
    assert torch.equal(other(x), expected) and list(other.state_dict()) == list(wrapped.state_dict())
    assert not other.training and other.train().training and not wrapped.training
    assert torch.equal(other.forward(x), -expected)


def test_a_trace_keeps_its_modes_inside_a_model_that_trains():
    backbone, x = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout()).eval(), torch.randn(9, 2)
    expected, model = backbone(x), nn.Sequential(torch.jit.trace(backbone, x)).train()
    assert torch.equal(model(x), expected) and torch.equal(copy.deepcopy(model)(x), expected)
    model(x).sum().backward()
    assert backbone[0].bias.grad.tolist() == [9, 9] and backbone[0].num_batches_tracked == 0 and model[0].training


def test_a_frozen_module_has_constants():
    net, x = Net().eval(), torch.ones(2)
    expected, frozen = net(x), torch.jit.freeze(torch.jit.script(net))
    nn.init.zeros_(net.train().layer.weight)
    assert frozen(x).numpy().tolist() == expected.tolist() and net.layer.weight.requires_grad


@each_wrapper
def test_a_shallow_copy_shares_the_parameters(wrap):
    wrapped = wrap(Net())
    assert copy.copy(wrapped).layer is wrapped.layer


def test_a_compiled_module_holds_the_original_as_in_pytorch():
    compiled = torch.compile(net := Net())
    assert isinstance(compiled, torch._dynamo.eval_frame.OptimizedModule) and compiled._orig_mod is net
    assert list(compiled.state_dict()) == ["_orig_mod.layer.weight", "_orig_mod.layer.bias"]
    assert torch.compile(net, disable=True) is net


def test_a_module_compiles_in_place():
    net, x = Net(), torch.ones(2)
    expected = net(x)
    assert net.compile(mode="reduce-overhead") is None
    assert torch.equal(net(x), expected) and list(net.state_dict()) == ["layer.weight", "layer.bias"]


def test_compile_refuses_what_it_cannot_honour():
    with pytest.raises(NotImplementedError, match="no graph"):
        Net().compile(backend=lambda graph, inputs: graph)
    with pytest.raises(RuntimeError, match="expected a function or a module, got int"):
        torch.compile(3)


@pytest.mark.parametrize(
    ("target", "fitting", "other"),
    [
        (torch.Tensor, torch.ones(1), 1),
        (list[int], [1, 2], [1, "2"]),
        (typing.List, [1], (1,)),  # noqa: UP006
        (int | None, None, 1.5),
        (tuple[int, str], (1, "a"), (1, "a", 2)),
        (tuple[int, ...], (1, 2), (1, None)),
        (dict[str, list[int]], {"a": [1]}, {"a": 1}),
    ],
)
def test_isinstance_looks_inside_containers(target, fitting, other):
    assert torch.jit.isinstance(fitting, target) and not torch.jit.isinstance(other, target)


def test_a_fork_runs_at_once():
    future = torch.jit.fork(torch.add, torch.ones(1), 2, alpha=3)
    assert isinstance(future, torch.jit.Future)
    assert torch.jit.wait(future).tolist() == [7]


def test_a_script_may_tune_the_compiler(monkeypatch):
    monkeypatch.setattr(torch._inductor.config.triton, "unique_kernel_names", True, raising=False)
    torch.jit.enable_onednn_fusion(True)
    assert torch.compile(torch._VF.relu)(-torch.ones(1)).tolist() == [0]
