"""An ordinary script for Lightning. Each step takes in every row, however many ranks share them."""

import os

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))

    def training_step(self, batch, index):
        return torch.nn.functional.mse_loss(self.layers(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.log("loss", self.training_step(batch, index), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


lightning.seed_everything(0)
ranks, here = (int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"))
x = torch.randn(32, 4)
loader = DataLoader(TensorDataset(x, x.sum(1, keepdim=True).sin()), batch_size=len(x) // ranks)
trainer = lightning.Trainer(
    accelerator="cpu", devices=here, num_nodes=ranks // here, max_epochs=12, logger=False, enable_progress_bar=False
)
trainer.fit(Model(), loader, loader)
if trainer.is_global_zero:
    print(f"\n{trainer.world_size} ranks, final loss {trainer.callback_metrics['loss'].item()}")
