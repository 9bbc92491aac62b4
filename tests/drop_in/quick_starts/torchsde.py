"""Solves a neural stochastic differential equation, and differentiates it by the adjoint method."""

import json

import torch
import torchsde
from torch import nn


class Equation(nn.Module):
    noise_type, sde_type = "diagonal", "ito"

    def __init__(self):
        super().__init__()
        self.drift, self.spread = nn.Linear(3, 3), nn.Parameter(torch.rand(3))

    def f(self, t, y):
        return self.drift(y).tanh()

    def g(self, t, y):
        return self.spread * y.cos()


torch.manual_seed(0)
equation, noise = Equation(), torchsde.BrownianInterval(0.0, 1.0, size=(2, 3), entropy=1)
path = torchsde.sdeint_adjoint(equation, torch.randn(2, 3), torch.linspace(0, 1, 3), noise, "milstein", dt=0.1)
path.square().sum().backward()
print(json.dumps({"path": path.tolist(), "gradients": [weight.grad.tolist() for weight in equation.parameters()]}))
