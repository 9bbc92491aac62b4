"""Summarises a convolutional, a recurrent and an attention model."""

import json

from torch import nn
from torchinfo import summary
from torchvision.models import resnet18

columns = ["input_size", "output_size", "num_params", "kernel_size", "mult_adds", "trainable"]
models = {
    "resnet": (resnet18(), (1, 3, 32, 32)),
    "lstm": (nn.LSTM(6, 8, num_layers=2, bidirectional=True), (5, 2, 6)),
    "transformer": (nn.TransformerEncoderLayer(8, 2, 16), (5, 2, 8)),
}
print(json.dumps({name: str(summary(*model, col_names=columns, verbose=0)) for name, model in models.items()}))
