"""The bases by which libraries recognise layers, and the helpers that their subclasses call."""

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.nn import functional as F
from rtensor.nn.modules import instancenorm, padding, pooling


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_layers_of_one_kind_share_a_base(rank):
    for name in "ReflectionPad", "ReplicationPad", "CircularPad", "AvgPool", "AdaptiveAvgPool":
        base = getattr(padding if "Pad" in name else pooling, f"_{name}Nd")
        assert {cls.__name__ for cls in base.__subclasses__()} >= {f"{name}{rank}d"}
    zeros = getattr(nn, f"ZeroPad{rank}d")(1)
    assert isinstance(zeros, getattr(nn, f"ConstantPad{rank}d")) and zeros.value == 0
    assert zeros(torch.ones([1] * (rank + 1))).flatten().tolist().count(0) == 3**rank - 1


def test_a_transposed_convolution_works_out_its_output_padding():
    layer, x = nn.ConvTranspose2d(1, 1, 3, stride=3, dilation=2), torch.ones(1, 1, 2, 2)
    extra = layer._output_padding(x, [9, 10], layer.stride, layer.padding, layer.kernel_size, 2, layer.dilation)
    assert F.conv_transpose2d(x, layer.weight, None, 3, 0, extra, 1, 2).shape == (1, 1, 9, 10)
    assert layer._output_padding(x, None, layer.stride, layer.padding, layer.kernel_size, 2) == (0, 0)


def test_the_padding_row_is_cleared_after_another_initialisation():
    layer = nn.Embedding(3, 1, padding_idx=1)
    nn.init.ones_(layer.weight)
    layer._fill_padding_idx_with_zero()
    assert layer.weight.tolist() == [[1], [0], [1]]


def test_instance_norm_of_another_rank():
    class InstanceNorm4d(instancenorm._InstanceNorm):
        def _get_no_batch_dim(self):
            return 5

        def _check_input_dim(self, input):
            assert input.dim() in (5, 6)

    x = torch.arange(32.0).view(2, 2, 2, 2, 2)
    torch.testing.assert_close(InstanceNorm4d(2)(x).flatten(1), nn.InstanceNorm1d(2)(x.flatten(1)))


def test_a_recurrent_layer_checks_and_reorders_its_states():
    layer, x = nn.LSTM(3, 4, proj_size=2, bidirectional=True, batch_first=True), torch.ones(5, 7, 3)
    h, c = torch.arange(20.0).view(2, 5, 2), torch.zeros(2, 5, 4)
    assert layer.get_expected_hidden_size(x, None) == h.shape
    layer.check_forward_args(x, (h, c), None)
    assert layer.permute_hidden((h, c), torch.arange(4, -1, -1))[0].equal(h.flip(1))
    for bad in lambda: layer.check_forward_args(x, (c, c), None), lambda: layer.check_input(x[..., :2], None):
        with pytest.raises(RuntimeError, match="LSTM: expected"):
            bad()
    with pytest.raises(RuntimeError, match=r"got \[2, 5, 4\]"):
        layer.check_hidden_size(c, h.shape)


def test_positions_in_containers():
    layers = nn.Sequential(nn.ReLU(), nn.Tanh())
    assert layers._get_item_by_idx(layers._modules.keys(), -1) == nn.ModuleList(layers)._get_abs_string_index(-1) == "1"


@pytest.mark.parametrize(
    ("layer", "name"),
    [
        (nn.ReLU(), "relu"),
        (nn.Conv1d(1, 1, 1), "conv1d"),
        (nn.Dropout(), "dropout"),
        (nn.MaxPool1d(1), "max_pool1d"),
        (lambda x: nn.MSELoss()(x, x), "mse_loss"),
    ],
)
def test_a_layer_calls_a_replaced_function(layer, name, monkeypatch):
    monkeypatch.setattr(F, name, lambda *args, **kwargs: "replaced")
    assert layer(torch.ones(1, 1, 1)) == "replaced"
