"""The time of a pass of `DataLoader` over images, beside PyTorch's. The two take turns, each in a fresh process."""

import argparse
import importlib
import statistics
import subprocess
import sys
import time

# The dtype and shape of an image, the size of a batch, and how many batches make a pass.
WORKLOADS = {
    "float32 3x224x224": ("float32", (3, 224, 224), 64, 100),
    "uint8 3x224x224": ("uint8", (3, 224, 224), 64, 200),
    "float32 3x32x32": ("float32", (3, 32, 32), 128, 400),
    "float32 1x28x28": ("float32", (1, 28, 28), 64, 900),
}


class Images:
    """Each sample is a new tensor, as if it had just been decoded."""

    def __init__(self, images, length):
        self.images, self.length = images, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.images[index % len(self.images)].clone(), index


def time_pass(library: str, workload: str, workers: int) -> float:
    """Starting and stopping the workers counts, and so does reading every page of each batch."""
    torch = importlib.import_module(library)
    dtype, shape, batch_size, batches = WORKLOADS[workload]
    torch.set_num_threads(1)
    images = [torch.full(shape, value, dtype=getattr(torch, dtype)) for value in range(16)]
    dataset = Images(images, batch_size * batches)
    loader = torch.utils.data.DataLoader(dataset, batch_size, num_workers=workers, multiprocessing_context="fork")
    start = time.perf_counter()
    for batch, labels in loader:
        batch.view(-1)[::1024].sum()
        assert batch[-1, 0, 0, 0].item() == labels[-1].item() % len(images)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has PyTorch", default=sys.executable)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs=2, metavar=("LIBRARY", "WORKLOAD"), help="time one pass in this process")
    options = parser.parse_args()
    if options.only:
        print(time_pass(*options.only, options.workers))
        return
    pythons = {"rtensor": sys.executable, "torch": options.peers}
    print(f"{'median of ' + str(options.rounds):20}{'rtensor':>10}{'PyTorch':>10}{'ratio':>8}")
    for workload in WORKLOADS:
        times = {library: [] for library in pythons}
        for _ in range(options.rounds):
            for library, python in pythons.items():
                command = [python, __file__, f"--workers={options.workers}", "--only", library, workload]
                times[library].append(float(subprocess.check_output(command)))
        ours, theirs = map(statistics.median, times.values())
        print(f"{workload:20}{ours:8.3f} s{theirs:8.3f} s{ours / theirs:8.2f}")


if __name__ == "__main__":
    main()
