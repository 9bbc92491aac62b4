"""Subclasses that skip a layer's constructor and call that of its base, as adapters and quantized layers do."""

import inspect
from typing import Any

import pytest

import rtensor
from rtensor import nn

PLAIN = """Linear Bilinear Embedding EmbeddingBag LayerNorm GroupNorm RMSNorm RNNBase RNNCellBase MultiheadAttention
    TransformerEncoderLayer TransformerDecoderLayer TransformerEncoder TransformerDecoder ReLU Softmax"""


def made_by_base(layer: Any, *args: Any) -> Any:
    module = layer.__new__(layer)
    super(layer, module).__init__(*args)
    return module


@pytest.mark.parametrize("name", PLAIN.split())
def test_the_base_makes_an_empty_module(name: str) -> None:
    module = made_by_base(getattr(nn, name))
    assert (module.training, dict(module.state_dict())) == (True, {})


@pytest.mark.parametrize(("layer", "transposed"), [(nn.Conv2d, False), (nn.ConvTranspose2d, True)])
def test_a_convolutions_base_takes_every_setting(layer: Any, transposed: bool) -> None:
    made = made_by_base(layer, 2, 4, (3, 3), (2, 2), (1, 1), (1, 1), transposed, (0, 0), 2, False, "zeros")
    usual = layer(2, 4, 3, 2, 1, groups=2, bias=False)
    usual.load_state_dict(made.state_dict())
    image = rtensor.randn(1, 2, 5, 5)
    assert repr(made) == repr(usual)
    assert rtensor.equal(made(image), usual(image))
    assert list(inspect.signature(layer).parameters)[:3] == ["in_channels", "out_channels", "kernel_size"]


@pytest.mark.parametrize(("layer", "gates"), [(nn.RNNCell, 1), (nn.GRUCell, 3), (nn.LSTMCell, 4)])
def test_a_cells_base_takes_the_number_of_gates(layer: Any, gates: int) -> None:
    assert made_by_base(layer, 2, 5, True, gates).weight_ih.shape == layer(2, 5).weight_ih.shape


def test_a_mixin_after_the_layer_is_initialised() -> None:
    class Counted(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.calls = 0

    class Both(nn.Conv1d, Counted):
        pass

    assert Both(1, 1, 1).calls == 0


def test_a_mixin_after_the_layer_may_supply_its_members() -> None:
    class Adapter:
        base: nn.Linear
        bias = None

        @property
        def weight(self) -> rtensor.Tensor:
            return 2 * self.base.weight

    class Adapted(nn.Linear, Adapter):  # type: ignore[misc]
        def __init__(self, base: nn.Linear) -> None:
            super(nn.Linear, self).__init__()
            self.base = base

    base, x = nn.Linear(2, 3, bias=False), rtensor.ones(2)
    assert rtensor.equal(Adapted(base)(x), 2 * base(x))


def test_dotted_names_reach_through_a_wrapper() -> None:
    class Wrapper(nn.Module):
        def __init__(self, inner: nn.Module) -> None:
            super().__init__()
            self.inner = inner

        def __getattr__(self, name: str) -> Any:
            return super().__getattr__(name) if name == "inner" else getattr(self.inner, name)

    norm = nn.BatchNorm1d(2)
    wrapper = Wrapper(nn.ModuleDict({"norm": Wrapper(norm)}))
    assert wrapper.get_submodule("norm.inner") is norm
    assert wrapper.get_parameter("norm.weight") is norm.weight
    assert wrapper.get_buffer("norm.inner.running_var") is norm.running_var
    for find in wrapper.get_submodule, wrapper.get_parameter, wrapper.get_buffer:
        with pytest.raises(AttributeError, match="named 'eps'"):
            find("norm.eps")
