"""Under `compile`, a pointwise chain is one kernel."""

import pytest

import rtensor as torch
from rtensor.testing import assert_close

CHAINS = {
    "gelu": lambda x: 0.5 * x * (1 + (0.79788 * (x + 0.044715 * x**3)).tanh()),
    "stencil": lambda x: x[1:-1, 1:-1] / 5 + 0.2 * (x[2:, 1:-1] + x[1:-1, :-2]),
    "broadcasts": lambda x: torch.where(x > x[0], x * x[:, :1], -1).sigmoid(),
    "casts": lambda x: ((x * 9).long() % 4).to(torch.uint8).clone() + x.double(),
    "several results": lambda x: [y := x.exp(), (y + 1).mul_(x).sub_(2), y.isfinite()],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("shape", [(3, 5), (70, 131)], ids=str)
@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_has_its_eager_bits_in_one_launch(name, shape, dtype, emulator_if_any):
    x, function = torch.randn(shape).to("cuda", dtype), CHAINS[name]
    expected = function(x)
    if emulator_if_any:
        emulator_if_any.counts()
    found = torch.compile(function)(x)
    assert not emulator_if_any or emulator_if_any.counts().launches == 1
    assert_close(found, expected, rtol=0, atol=0)


def test_numbers_and_writes_to_inputs_are_seen_at_each_call():
    x = torch.ones(10, device="cuda")
    step = torch.compile(lambda by: x.mul_(by).add_(1).cpu())
    assert [step(by)[0].item() for by in (2, 3, 0.5)] == [3, 10, 6]


def test_a_model_trains_as_it_does_eagerly():
    gradients = []
    for wrap in torch.compile, lambda model: model:
        torch.manual_seed(0)
        nn = torch.nn
        model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.GELU(), nn.Flatten(), nn.Linear(12, 2)).cuda()
        wrap(model)(torch.randn(5, 2, 4, 4).cuda()).log_softmax(1).sum().backward()
        gradients.append([parameter.grad for parameter in model.parameters()])
    assert_close(*gradients, rtol=0, atol=0)
