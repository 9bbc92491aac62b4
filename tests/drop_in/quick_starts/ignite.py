"""Trains with engines and handlers, evaluates metrics, and resumes from a checkpoint."""

import json
import tempfile

import torch
from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer
from ignite.handlers import Checkpoint, CosineAnnealingScheduler, ModelCheckpoint
from ignite.metrics import Accuracy, ConfusionMatrix, Fbeta, Loss
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
x = torch.randn(96, 8)
loader = DataLoader(TensorDataset(x, x[:, :3].argmax(1)), batch_size=16, shuffle=True)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 3))
optimizer = torch.optim.RMSprop(model.parameters(), lr=0.01)
criterion = nn.CrossEntropyLoss()
trainer = create_supervised_trainer(model, optimizer, criterion)
trainer.add_event_handler(Events.ITERATION_STARTED, CosineAnnealingScheduler(optimizer, "lr", 0.01, 0.001, 18))
metrics = {"accuracy": Accuracy(), "loss": Loss(criterion), "f1": Fbeta(1), "confusion": ConfusionMatrix(3)}

with tempfile.TemporaryDirectory() as folder:
    state = {"model": model, "optimizer": optimizer, "trainer": trainer}
    saver = ModelCheckpoint(folder)
    trainer.add_event_handler(Events.EPOCH_COMPLETED, saver, state)
    trainer.run(loader, max_epochs=3)
    Checkpoint.load_objects(state, saver.last_checkpoint)

results = create_supervised_evaluator(model, metrics).run(loader).metrics
print(json.dumps({**results, "confusion": results["confusion"].tolist()}))
