"""Indexes and stacks nested tensors, maps them to files, and passes them through modules."""

import json
import tempfile

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule, TensorDictSequential
from torch import nn

torch.manual_seed(0)
data = TensorDict({"reward": torch.randn(3), "seen": {"state": torch.randn(3, 4)}}, batch_size=[3])
model = TensorDictSequential(
    TensorDictModule(nn.Linear(4, 2), [("seen", "state")], ["hidden"]),
    TensorDictModule(torch.tanh, ["hidden"], ["action"]),
)
with tempfile.TemporaryDirectory() as folder:
    torch.stack([data, data * 2])[:, 1:].memmap(folder)
    batch = TensorDict.load_memmap(folder).clone()
with (TensorDict.from_module(model).data * 0.5).to_module(model):
    halved = model(batch.clone())["action"]
print(json.dumps({"action": model(batch)["action"].tolist(), "halved": halved.tolist(), "text": str(batch)}))
