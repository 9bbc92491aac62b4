"""Arguments at the edge of what an operator takes."""

import pytest

import rtensor as torch
from rtensor.nn import functional as F


@pytest.mark.parametrize("compare", [torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge])
def test_two_numbers_are_not_compared(compare):
    with pytest.raises(TypeError, match="at least one tensor"):
        compare(1.5, 4)


def test_a_list_of_spacings_has_one_for_each_dimension():
    x = torch.arange(9.0).view(3, 3)
    for spacing in 2, torch.tensor(2.0), [2.0, 2.0], [torch.tensor([0.0, 2, 4])] * 2:
        assert [slopes[1, 1] for slopes in torch.gradient(x, spacing=spacing)] == [1.5, 0.5]
    for spacing in [2.0], [torch.arange(3.0)], [1, 2, 3]:
        with pytest.raises(RuntimeError, match="for each of 2 dimensions"):
            torch.gradient(x, spacing=spacing)


def test_embedding_bag_scales_a_padding_row_that_is_named():
    for indices, expected in ([[2, 1]], [4, 2, 2]), ([[0, 1]], [2, 2, 4]):
        table = torch.full((3, 1), 4.0)
        F.embedding_bag(torch.tensor(indices), table, max_norm=2.0, padding_idx=2)
        assert table.flatten().tolist() == pytest.approx(expected)


def test_addr_of_bools():
    base, vector = torch.tensor([False, True]), torch.tensor([True, False])
    assert torch.addr(base, vector, vector).tolist() == [[True, True], [False, True]]
    assert torch.addr(base, vector, vector, beta=False).tolist() == [[True, False], [False, False]]
    assert torch.addr(base, vector, vector, alpha=False).tolist() == [[False, True], [False, True]]


def test_degenerate_inputs():
    assert torch.linalg.vander(torch.tensor(3.0), N=3).tolist() == [[1, 3, 9]]
    assert F.batch_norm(torch.empty(0), None, None, training=True).shape == (0,)
    integers = torch.arange(6).view(1, 3, 2)
    assert F.local_response_norm(integers, 2).equal(F.local_response_norm(integers.float(), 2))


def per_channel(channels):
    values = torch.arange(8.0 * channels).view(2, channels, 4)
    return torch.quantize_per_channel(values, torch.arange(channels) + 0.5, torch.arange(channels), 1, torch.qint8)


# Each view, and where it leaves the channels.
VIEWS = {
    "x.unsqueeze(0)": 2,
    "x.unsqueeze(2)": 1,
    "x.unsqueeze(-1)": 1,
    "x.clone().unsqueeze_(1)": 2,
    "x[None].squeeze(0)": 1,
    "x.transpose(1, 2)": 2,
    "x.permute(1, 2, 0)": 0,
    "x.expand(2, -1, -1, -1)": 2,
    "x[1]": 0,
    "x[:, ::2, 1:]": 1,
    "x.chunk(2, 1)[-1]": 1,
    "x.unbind(2)[1]": 1,
    "x[:, -1]": None,
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("view", "axis"), VIEWS.items())
def test_views_of_a_tensor_quantized_per_channel(view, axis, channels):
    x = per_channel(channels)
    result = eval(view, {"x": x})
    assert result.dequantize().equal(eval(view, {"x": x.dequantize()}))
    assert (None if result.qscheme() == torch.per_tensor_affine else result.q_per_channel_axis()) == axis


def test_channels_are_not_mixed_with_another_dimension():
    with pytest.raises(RuntimeError, match="dimension of their own"):
        per_channel(3).flatten()


def test_a_quantized_view_keeps_the_scale_of_its_base():
    x, other = (torch.quantize_per_tensor(torch.ones(2, 2), scale, 0, torch.qint8) for scale in (0.5, 0.25))
    with pytest.raises(RuntimeError, match="scales"):
        x[0].copy_(other[0])
    assert x.dequantize().tolist() == [[1, 1], [1, 1]]
