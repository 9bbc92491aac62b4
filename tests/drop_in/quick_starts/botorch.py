"""Fits a Gaussian process, and chooses the next point to try."""

import json

import torch
from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.utils.sampling import draw_sobol_samples
from gpytorch.mlls import ExactMarginalLogLikelihood

torch.manual_seed(0)
bounds = torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float64)
points = draw_sobol_samples(bounds, n=12, q=1, seed=0)[:, 0]
values = -(points - 0.4).square().sum(-1, keepdim=True)
model = SingleTaskGP(points, values)
fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
best, gain = optimize_acqf(LogExpectedImprovement(model, values.max()), bounds, q=1, num_restarts=2, raw_samples=16)
scores = qLogNoisyExpectedImprovement(model, points)(torch.rand(3, 2, 2, dtype=torch.float64))
print(json.dumps({"next": best.tolist(), "gain": gain.item(), "scores": scores.tolist()}))
