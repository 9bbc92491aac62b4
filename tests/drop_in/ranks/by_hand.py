"""A Lightning module that runs its own backward passes, with two optimisers that take turns."""

import os

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.body, self.head = torch.nn.Linear(4, 16), torch.nn.Linear(16, 1)

    def loss(self, batch):
        return torch.nn.functional.mse_loss(self.head(self.body(batch[0]).tanh()), batch[1])

    def training_step(self, batch, index):
        for optimizer in self.optimizers():
            optimizer.zero_grad()
            for is_last in False, True:
                with optimizer.toggle_model(sync_grad=is_last):
                    self.manual_backward(self.loss(batch))
            optimizer.step()

    def validation_step(self, batch, index):
        self.log("loss", self.loss(batch), sync_dist=True)

    def configure_optimizers(self):
        return [torch.optim.SGD(part.parameters(), lr=0.05) for part in (self.body, self.head)]


lightning.seed_everything(0)
ranks, here = (int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"))
x = torch.randn(32, 4)
loader = DataLoader(TensorDataset(x, x.sum(1, keepdim=True).sin()), batch_size=len(x) // ranks)
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=here,
    num_nodes=ranks // here,
    strategy="ddp_find_unused_parameters_true" if ranks > 1 else "auto",
    max_epochs=12,
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(Model(), loader, loader)
if trainer.is_global_zero:
    print(f"\n{trainer.world_size} ranks, final loss {trainer.callback_metrics['loss'].item()}")
