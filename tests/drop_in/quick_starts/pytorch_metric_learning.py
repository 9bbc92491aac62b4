"""Mines triplets, trains an embedding with several losses, and scores retrieval."""

import json

import torch
from pytorch_metric_learning import distances, losses, miners
from pytorch_metric_learning.utils.inference import CustomKNN

torch.manual_seed(0)
labels = torch.arange(32) % 4
points = torch.randn(32, 10) + labels[:, None]
model = torch.nn.Linear(10, 6)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
miner = miners.MultiSimilarityMiner()
results = {}
for criterion in [losses.TripletMarginLoss(), losses.NTXentLoss(), losses.SupConLoss(), losses.ArcFaceLoss(4, 6)]:
    optimizer.zero_grad()
    embeddings = model(points)
    loss = criterion(embeddings, labels, miner(embeddings, labels))
    loss.backward()
    optimizer.step()
    results[type(criterion).__name__] = loss.item()

embeddings = model(points).detach()
_, neighbours = CustomKNN(distances.CosineSimilarity())(embeddings, 3, embeddings, True)
print(json.dumps({**results, "precision": (labels[neighbours] == labels[:, None]).float().mean().item()}))
