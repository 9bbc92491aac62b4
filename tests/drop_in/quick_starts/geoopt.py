"""Optimises a parameter on each of three manifolds, and pickles it."""

import json
import pickle

import geoopt
import torch

torch.manual_seed(0)
target, results = torch.randn(4, 2), {}
for manifold in geoopt.PoincareBall(), geoopt.Sphere(), geoopt.Stiefel():
    point = geoopt.ManifoldParameter(manifold.projx(0.3 * torch.randn(4, 2)), manifold=manifold)
    optimizer = geoopt.optim.RiemannianAdam([point], lr=0.05)
    for _ in range(10):
        optimizer.zero_grad()
        (point - target).square().sum().backward()
        optimizer.step()
    point = pickle.loads(pickle.dumps(point))
    results[point.manifold.name] = point.tolist()
print(json.dumps(results))
