"""Typical user code. `test_typing.py` checks it with mypy against the stubs, and runs it."""

import io

import numpy as np

import rtensor as torch
import rtensor.distributed as dist
import rtensor.nn.functional as F
from rtensor import Tensor, nn
from rtensor.utils.data import DataLoader, Dataset, random_split


class Points(Dataset[tuple[Tensor, int]]):
    def __init__(self, count: int) -> None:
        self.x = torch.from_numpy(np.ones((count, 1, 4, 4), np.float32)) + torch.randn(count, 1, 4, 4)

    def __len__(self) -> int:
        return self.x.shape[0]

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.x[index], index % 2


class Net(nn.Module):
    mask: Tensor

    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, width, kernel_size=3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
        self.blocks = nn.ModuleList([nn.Linear(width, width) for _ in range(2)])
        self.rnn = nn.LSTM(width, width, batch_first=True)
        self.scale = nn.Parameter(torch.ones(width))
        self.register_buffer("mask", torch.tril(torch.ones(16, 16, dtype=torch.bool)))
        nn.init.normal_(self.scale, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x).flatten(2).transpose(1, 2)
        batch, length, width = x.size()
        scores = (x @ x.mT / width**0.5).masked_fill(~self.mask, float("-inf"))
        x = torch.einsum("bij,bjk->bik", scores.softmax(dim=-1), x) * self.scale
        for block in self.blocks:
            x = x + F.dropout(F.gelu(block(x)), p=0.1, training=self.training)
        states: Tensor = self.rnn(x)[0]
        return states.reshape(batch, length, -1)[:, -1, :2]


def initialise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm2d):
        nn.init.normal_(layer.weight)
        layer.bias.data.zero_()


def enlarged(images: torch.FloatTensor) -> torch.LongTensor:
    return F.interpolate(images, scale_factor=2).type(torch.LongTensor)


@torch.no_grad()
def accuracy(model: nn.Module, x: Tensor, y: Tensor) -> float:
    _, predicted = torch.max(model.eval()(x), 1)
    correct: int = (predicted == y).sum().item()
    return correct / y.size(0)


def train() -> list[float]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = Net().apply(initialise).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0.01)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=2)
    data, _ = random_split(Points(10), [8, 2])
    losses: list[float] = []
    for x, y in DataLoader(data, batch_size=4, shuffle=True):
        optimizer.zero_grad(set_to_none=True)
        loss = F.cross_entropy(model(x.to(device)), y.to(device))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        if dist.is_initialized():
            dist.all_reduce(loss, op=dist.ReduceOp.AVG)
        losses.append(loss.item())
    torch.save(model.state_dict(), file := io.BytesIO())
    model.load_state_dict(torch.load(io.BytesIO(file.getvalue()), map_location=device))
    return [*losses, accuracy(model, x.to(device), y.to(device))]


def analyse(a: Tensor) -> tuple[float, int, bool]:
    u, s, vh = torch.linalg.svd(a, full_matrices=False)
    values, indices = torch.cat([s, torch.fft.rfft(s).abs()]).topk(2)
    (grad,) = torch.autograd.grad((2 * a.requires_grad_() ** 2).mean(), a)
    a = a.detach().clone()
    a[a > 0] -= 1
    best = torch.where(grad > 0, grad, 0.0).max(dim=0).values.clamp(min=0).view(-1)[indices[0] % 2]
    return float(values[0] + best), int(a.argmax()), torch.allclose(u @ torch.diag(s) @ vh, a)


print(len(train()), len(analyse(torch.rand(3, 2))))
