"""Images a second through a small CNN's training step, on one thread a rank: mpiexec -n 2 python benches/ranks.py"""

import copy
import statistics
import time

import rtensor as torch
from rtensor import distributed, nn

BATCH, STEPS, ROUNDS = 128, 30, 9
# A shared core that has been idle can take a second to regain its speed.
UNTIMED_STEPS = 40


def stage(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]


def images_a_second(model: nn.Module, ranks: int) -> float:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    images, labels = torch.randn(BATCH // ranks, 3, 32, 32), torch.randint(10, (BATCH // ranks,))
    for step in range(UNTIMED_STEPS + STEPS):
        if step == UNTIMED_STEPS:
            start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    return STEPS * ranks * len(images) / (time.perf_counter() - start)


def main() -> None:
    distributed.init_process_group()
    torch.set_num_threads(1)
    ranks, is_first = distributed.get_world_size(), distributed.get_rank() == 0
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)]
    model = nn.Sequential(*stage(3, 32), *stage(32, 64), *stage(64, 128), *head)
    shared = nn.parallel.DistributedDataParallel(copy.deepcopy(model))
    alone, together = [], []
    # In turns, so that a drift in the machine's speed affects both alike.
    for _ in range(ROUNDS):
        if is_first:
            alone.append(images_a_second(model, 1))
        distributed.barrier()
        together.append(images_a_second(shared, ranks))
    if is_first:
        low, median, high = statistics.quantiles(many / one for many, one in zip(together, alone, strict=True))
        print(f"images a second: {statistics.median(alone):.0f} alone, {statistics.median(together):.0f} on {ranks}")
        print(f"speed-up: median {median:.2f}, quartiles {low:.2f} and {high:.2f}")


if __name__ == "__main__":
    main()
