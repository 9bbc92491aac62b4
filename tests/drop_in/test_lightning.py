"""Options of Lightning's trainer that reach private parts of PyTorch."""

import lightning
import pytest
import torch


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.ones(()))

    def training_step(self, batch, index):
        return (self.slope * batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1)


def fit(model, steps, folder, **options):
    trainer = lightning.Trainer(
        max_epochs=1, accelerator="cpu", default_root_dir=folder, enable_progress_bar=False, **options
    )
    trainer.fit(model, torch.utils.data.DataLoader(torch.ones(steps)))


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_model_trains(tmp_path):
    fit(torch.compile(line := Line()), 3, tmp_path)
    assert line.slope == -2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("steps", [2, 7])
def test_the_profiler_lists_operators(tmp_path, steps):
    profiler = lightning.pytorch.profilers.PyTorchProfiler(tmp_path, "report", row_limit=-1)
    fit(Line(), steps, tmp_path, profiler=profiler)
    assert "sum" in (tmp_path / "fit-report.txt").read_text() and not torch.autograd._profiler_enabled()
