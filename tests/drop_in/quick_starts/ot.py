"""Differentiates four of POT's transport costs between two clouds of points."""

import json

import ot
import torch

torch.manual_seed(0)
x, y = torch.randn(6, 2, dtype=torch.float64, requires_grad=True), torch.randn(5, 2, dtype=torch.float64)
costs = {
    "exact": ot.solve_sample(x, y).value,
    "entropic": ot.solve_sample(x, y, reg=1.0).value,
    "sliced": ot.sliced_wasserstein_distance(x, y, seed=0),
    "gromov": ot.gromov_wasserstein2(ot.dist(x), ot.dist(y)),
}
print(json.dumps({name: [cost.item(), torch.autograd.grad(cost, x)[0].tolist()] for name, cost in costs.items()}))
