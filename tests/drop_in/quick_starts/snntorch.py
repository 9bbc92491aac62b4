"""Runs a spiking network over time, and differentiates it with a surrogate gradient."""

import json

import snntorch
import torch
from snntorch import functional, spikegen, surrogate
from torch import nn

torch.manual_seed(0)
neurons = {"beta": 0.9, "spike_grad": surrogate.fast_sigmoid(), "init_hidden": True, "threshold": 0.3}
network = nn.Sequential(
    nn.Linear(5, 8), snntorch.Leaky(**neurons), nn.Linear(8, 3), snntorch.Leaky(**neurons, output=True)
)
spikes = torch.stack([network(step)[0] for step in spikegen.rate(torch.rand(4, 5), num_steps=10)])
loss = functional.ce_rate_loss()(spikes, torch.tensor([0, 1, 2, 0]))
loss.backward()
print(json.dumps({"counts": spikes.sum(0).tolist(), "loss": loss.item(), "gradient": network[0].weight.grad.tolist()}))
