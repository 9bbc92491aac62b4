"""Trains with differential privacy: gradients for each sample, clipped and noised."""

import json

import torch
from opacus import PrivacyEngine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.GroupNorm(2, 4), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3))
engine = PrivacyEngine(accountant="rdp")
model, optimizer, loader = engine.make_private(
    module=model,
    optimizer=torch.optim.SGD(model.parameters(), lr=0.05),
    data_loader=DataLoader(TensorDataset(torch.randn(64, 1, 6, 6), torch.randint(3, (64,))), batch_size=16),
    noise_multiplier=1.1,
    max_grad_norm=1.0,
)
losses = []
for images, labels in loader:
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses, "epsilon": engine.get_epsilon(1e-5)}))
