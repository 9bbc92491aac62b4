"""Trains a conditional spline flow and a continuous one, and samples them."""

import json

import torch
import zuko

torch.manual_seed(0)
x, context, results = torch.randn(16, 3), torch.randn(16, 2), {}
for flow in zuko.flows.NSF(3, 2, transforms=2), zuko.flows.CNF(3, 2):
    optimizer = torch.optim.SGD(flow.parameters(), lr=0.01)
    for _ in range(3):
        optimizer.zero_grad()
        loss = -flow(context).log_prob(x).mean()
        loss.backward()
        optimizer.step()
    results[type(flow).__name__] = loss.item(), flow(context[0]).sample((2,)).tolist()
print(json.dumps(results))
