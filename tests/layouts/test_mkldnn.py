"""The mkldnn layout gives what the dense operators give."""

import pytest

import rtensor as torch
from rtensor.testing import assert_close

F = torch.nn.functional


def with_gradient(function, x):
    x = x.clone().requires_grad_()
    y = function(x)
    return y, torch.autograd.grad(y.square().sum(), x)


@pytest.mark.parametrize("rank", [2, 3])
def test_pooling(rank):
    x = torch.randn(2, 3, *[7] * rank, generator=torch.Generator().manual_seed(0))
    pool, backward = (getattr(torch, f"mkldnn_max_pool{rank}d{suffix}") for suffix in ("", "_backward"))
    y, (gradient,) = expected = with_gradient(lambda x: getattr(F, f"max_pool{rank}d")(x, 3, 2, 1), x)
    assert_close(with_gradient(lambda x: pool(x.to_mkldnn(), 3, 2, 1).to_dense(), x), expected)
    assert_close(backward((2 * y).to_mkldnn(), y.to_mkldnn(), x.to_mkldnn(), 3, 2, 1).to_dense(), gradient)


def test_a_small_network():
    torch.manual_seed(0)
    x, weight = torch.randn(2, 3, 6, 6), torch.randn(4, 3, 3, 3)

    def network(x):
        return F.conv2d(x, weight, padding=1).relu()

    assert network(x.to_mkldnn()).is_mkldnn
    assert_close(with_gradient(lambda x: network(x.to_mkldnn()).to_dense(), x), with_gradient(network, x))


def test_relu_in_place_is_recorded():
    def rectified(x):
        opaque = x.to_mkldnn()
        F.relu(opaque, inplace=True)
        return opaque.to_dense() + 1

    assert with_gradient(rectified, torch.tensor([-1.0, 2]))[1][0].tolist() == [0, 6]


def test_conversions_copy():
    x = torch.ones(2)
    opaque = x.to_mkldnn()
    x.zero_()
    opaque.to_dense().zero_()
    assert opaque.to_dense().tolist() == [1, 1]
    assert opaque.to("cpu") is opaque and opaque.bfloat16().float().to_dense().tolist() == [1, 1]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: x.to_mkldnn().exp(), "exp: .*mkldnn"),
        (lambda x: x.to_mkldnn() * 1j, "got complex64"),
        (lambda x: x.double().to_mkldnn(), "got float64"),
        (lambda x: torch.mkldnn_max_pool2d(x, 1), "expected a mkldnn tensor"),
    ],
)
def test_refusals(use, message):
    with pytest.raises(RuntimeError, match=message):
        use(torch.ones(1, 1, 2, 2))
