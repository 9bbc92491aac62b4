"""Fits a Bayesian regression by variational inference, and samples it with NUTS."""

import json

import pyro
import pyro.distributions as dist
import torch
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoMultivariateNormal

pyro.set_rng_seed(0)
torch.set_default_dtype(torch.float64)
x = torch.linspace(-1, 1, 20)
y = 2 * x + 0.1 * torch.randn(20)


def model(observed=None):
    slope, noise = pyro.sample("slope", dist.Normal(0.0, 3.0)), pyro.sample("noise", dist.HalfCauchy(1.0))
    with pyro.plate("points", len(x)):
        pyro.sample("y", dist.Normal(slope * x, noise), obs=observed)


guide = AutoMultivariateNormal(model)
inference = SVI(model, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
losses = [inference.step(y) for _ in range(20)]
predicted = Predictive(model, guide=guide, num_samples=8)()["y"].mean(0)
chain = MCMC(NUTS(model, max_tree_depth=3), num_samples=5, warmup_steps=5, disable_progbar=True)
chain.run(y)
print(json.dumps({"losses": losses, "predicted": predicted.tolist(), "slopes": chain.get_samples()["slope"].tolist()}))
