"""Images a second through a small CNN's training step, on one thread a rank: mpiexec -n 2 python benches/ranks.py"""

import statistics
import time

import rtensor as torch
from rtensor import distributed, nn

BATCH, STEPS, ROUNDS = 128, 5, 15


def stage(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]


def main() -> None:
    distributed.init_process_group()
    torch.set_num_threads(1)
    ranks = distributed.get_world_size()
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)]
    model = nn.Sequential(*stage(3, 32), *stage(32, 64), *stage(64, 128), *head)
    if ranks > 1:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    images, labels = torch.randn(BATCH // ranks, 3, 32, 32), torch.randint(10, (BATCH // ranks,))
    rates = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(STEPS):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        rates.append(STEPS * ranks * len(images) / (time.perf_counter() - start))
    if distributed.get_rank() == 0:
        print(f"{ranks} ranks: median {statistics.median(rates):.0f}, best {max(rates):.0f} images a second")


if __name__ == "__main__":
    main()
