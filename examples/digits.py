"""Train a classifier of handwritten digits. With `import torch` instead, this is a PyTorch script.

After pip install ".[mpi]", `mpiexec -n 2 python examples/digits.py` shares each batch between two ranks.
"""

import argparse
import os
import time

from sklearn.datasets import load_digits

import rtensor as torch

SEED = 0
EPOCHS = 30
BATCH_SIZE = 64
HELD_OUT = 450


def accuracy(model: torch.nn.Module, images: torch.Tensor, labels: torch.Tensor) -> float:
    model.eval()
    with torch.no_grad():
        return float((model(images).argmax(dim=1) == labels).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="where to train: cpu (the default), cuda or cuda:1, say")
    device = torch.device(parser.parse_args().device)

    rank, ranks = 0, 1
    if torch.distributed.is_available() and "RANK" in os.environ:
        torch.distributed.init_process_group()
        rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
    say = print if rank == 0 else lambda text: None

    torch.manual_seed(SEED)
    digits = load_digits()  # 1,797 images of 8 x 8 pixels, each pixel from 0 to 16
    images = torch.tensor(digits.data, dtype=torch.float32, device=device) / 16
    labels = torch.tensor(digits.target, dtype=torch.int64, device=device)
    order = torch.randperm(len(images))
    test, train = order[:HELD_OUT], order[HELD_OUT:]
    train_images, train_labels = images[train], labels[train]

    model = torch.nn.Sequential(
        torch.nn.Linear(64, 128),
        torch.nn.ReLU(),
        torch.nn.Linear(128, 128),
        torch.nn.ReLU(),
        torch.nn.Linear(128, 10),
    ).to(device)
    trained = torch.nn.parallel.DistributedDataParallel(model) if ranks > 1 else model
    criterion = torch.nn.CrossEntropyLoss(reduction="sum", label_smoothing=0.1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    say(f"training on {len(train)} images, holding out {len(test)}" + (f", on {ranks} ranks" if ranks > 1 else ""))

    start = time.perf_counter()
    for epoch in range(1, EPOCHS + 1):
        model.train()
        shuffled = torch.randperm(len(train)).to(device)
        total_loss = torch.zeros((), device=device)
        for first in range(0, len(train), BATCH_SIZE):
            batch = shuffled[first : first + BATCH_SIZE]
            share = batch[rank::ranks]
            loss = criterion(trained(train_images[share]), train_labels[share])
            optimizer.zero_grad()
            # Gradients are averaged over the ranks, so this gives the batch's mean even if their shares differ.
            (loss * ranks / len(batch)).backward()
            optimizer.step()
            total_loss += loss.detach()
        if ranks > 1:
            torch.distributed.all_reduce(total_loss)
        if epoch == 1 or epoch % 5 == 0:
            fit = accuracy(model, train_images, train_labels)
            say(f"epoch {epoch:2}/{EPOCHS}  loss {total_loss / len(train):.4f}  training accuracy {fit:.1%}")
    seconds = time.perf_counter() - start

    say(f"held-out accuracy: {accuracy(model, images[test], labels[test]):.1%}")
    say(f"training time: {seconds:.2f} s")


if __name__ == "__main__":
    main()
