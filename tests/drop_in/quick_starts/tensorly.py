"""Approximates a tensor by three decompositions."""

import json

import tensorly
import torch
from tensorly.decomposition import parafac, tensor_train, tucker

tensorly.set_backend("pytorch")
torch.manual_seed(0)
x = torch.rand(5, 6, 4, dtype=torch.float64)
parts = {
    "cp": parafac(x, 2, n_iter_max=10, random_state=0),
    "tucker": tucker(x, [2, 3, 2], random_state=0),
    "train": tensor_train(x, [1, 3, 2, 1]),
}
print(json.dumps({name: (factors.to_tensor() - x).norm().item() for name, factors in parts.items()}))
