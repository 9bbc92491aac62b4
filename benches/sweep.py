#!/usr/bin/env python3
"""Times every operator of the table beside PyTorch, from its test samples, and prints the losses, worst first.

Run it with a Python that has both libraries. Each is timed in a process of its own, while the other is suspended.
"""

import argparse
import json
import os
import statistics
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from compare import Worker
from sweep_cases import SAMPLES, Input, Plan, replaced, samples, template
from sweep_plans import SIZES, plans

import rtensor

LOSS, RUNS = 1.15, 3
# Fresh memory comes in pages of 2 MB, and each thread has working blocks of a fixed size.
FREE_BYTES = 12 << 20


@dataclass
class Row:
    topic: str
    name: str
    size: str
    plan: dict[str, Any]
    call: str
    ours: float = 0
    theirs: float = 0
    working: int = 0
    bytes: int = 0
    fault: str = ""
    differs: bool = False

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    def __str__(self) -> str:
        passes = "backward" if self.plan["backward"] else "forward"
        return f"{self.topic} {self.size} {passes} {self.plan['dtype']} {self.plan['layout']} {self.name}{self.call}"


def described(plan: Plan) -> str:
    def brief(x: Any) -> str:
        return f"{x.dtype if isinstance(x, np.ndarray) else ''}<{'x'.join(map(str, x.shape))}>"

    args, kwargs = replaced(template(plan.sample, plan.seed, plan.scale), (Input, np.ndarray), brief)
    parts = [*map(str, args), *(f"{name}={value}" for name, value in kwargs.items())]
    return f"({', '.join(parts)[:130]})".replace("'", "")


def agree(ours: list[Any], theirs: list[Any], dtype: str) -> bool:
    tolerance = 0.1 if dtype.endswith("float16") else 0.005
    for (shape, found), (wanted_shape, wanted) in zip(ours, theirs, strict=False):
        typical = np.mean([value for value in wanted if np.isfinite(value)] or 0)
        if shape != wanted_shape or not np.allclose(found, wanted, tolerance, tolerance * typical, equal_nan=True):
            return False
    return len(ours) == len(theirs)


def is_determined(index: int) -> bool:
    """Whether the sample's results are neither random nor free in their order or phases."""
    sample = SAMPLES[index][1]
    return (sample.compare.__name__, sample.invariants.__name__) == ("assert_close", "unchanged")


def measure(ours: Worker, theirs: Worker, row: Row, is_first: bool) -> bool:
    """Times the row once more and keeps its best ratio. Tells whether PyTorch could run it."""
    peer = theirs.ask(plan=row.plan, weighs=False)
    if isinstance(peer, str):
        return False
    own = ours.ask(plan=row.plan, weighs=is_first and row.size == "large")
    row.fault = own if isinstance(own, str) else ""
    if row.fault:
        return True
    if is_first:
        row.working, row.bytes = own.get("working", 0), own.get("bytes", 0)
        row.differs = is_determined(row.plan["sample"]) and not agree(own["values"], peer["values"], row.plan["dtype"])
    if is_first or own["seconds"] / peer["seconds"] < row.ratio:
        row.ours, row.theirs = own["seconds"], peer["seconds"]
    return True


def candidates(options: argparse.Namespace) -> Iterator[Row]:
    if options.again:
        chosen = {index for index, _, _ in samples(options.topics, options.k)}
        earlier = (Row(**json.loads(line)) for line in options.again.read_text().splitlines())
        yield from (row for row in earlier if row.plan["sample"] in chosen and options.size in (None, row.size))
        return
    for index, topic, sample in samples(options.topics, options.k):
        for size, plan in plans(torch, index, options.quick):
            if options.size in (None, size):
                yield Row(topic, sample.name, size, asdict(plan), described(plan))


def is_heavy(row: Row) -> bool:
    return row.working > 2 * row.bytes + FREE_BYTES


def section(title: str, lines: list[str]) -> None:
    if lines:
        print(f"\n{title}", *lines, sep="\n")


def report(rows: list[Row], names: set[str], above: float) -> None:
    timed = sorted((row for row in rows if not row.fault), key=lambda row: -row.ratio)
    losses = [f"{r.ratio:6.2f} {r.ours * 1e6:10.1f} {r.theirs * 1e6:10.1f}  {r}" for r in timed if r.ratio > above]
    section("Ratio, then microseconds in rtensor and in PyTorch", losses)
    heavy = [f"{row.working / row.bytes:6.1f} {row.working >> 20:6} MB  {row}" for row in timed if is_heavy(row)]
    section("Working memory, as a multiple of the operands and results", sorted(heavy, reverse=True))
    section("Values that differ from PyTorch's, as ties and rounding may", [str(row) for row in timed if row.differs])
    section("Failed", [f"{row}: {row.fault}" for row in rows if row.fault])
    section(
        "PyTorch runs no sample of", [" ".join(missing)] if (missing := sorted(names - {r.name for r in rows})) else []
    )
    print(f"\n{'':12}{'rows':>6}{'small':>7}{'large':>7}{f'<= {LOSS}':>9}{'> 1.5':>7}{'worst':>7}")
    families = sorted({row.topic.partition("/")[0] for row in timed})
    for family in [*families, "all"] if timed else []:
        own = [row for row in timed if family == "all" or row.topic.startswith(f"{family}/")]
        means = [statistics.geometric_mean([r.ratio for r in own if r.size == size] or [np.nan]) for size in SIZES]
        share, far = sum(row.ratio <= LOSS for row in own) / len(own), sum(row.ratio > 1.5 for row in own)
        print(f"{family:12}{len(own):6}{means[0]:7.2f}{means[1]:7.2f}{share:9.1%}{far:7}{own[0].ratio:7.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help="families or topics, such as sort or nn/pool; default: all")
    parser.add_argument("-k", metavar="REGEX", default="", help="only operators whose name matches")
    parser.add_argument("--size", choices=list(SIZES))
    parser.add_argument("--quick", action="store_true", help="one layout for each dtype, and one run of each row")
    parser.add_argument("--above", type=float, default=LOSS, help="print the rows above this ratio")
    parser.add_argument("--save", type=Path, help="write every row to this file, as JSON lines")
    parser.add_argument("--again", type=Path, help="take the rows of this file, and run those that lost again")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # No thread of this process or of NumPy may spin while a library is timed.
    torch.set_num_threads(1)
    rtensor.set_num_threads(1)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    workers = [
        Worker(sys.executable, Path(__file__).with_name("sweep_worker.py"), name) for name in ("rtensor", "torch")
    ]
    rows, fresh = [], []
    try:
        for row in candidates(options):
            is_settled = row.ours and not (row.fault or row.ratio > options.above or is_heavy(row))
            if is_settled or measure(*workers, row, is_first=True):
                rows.append(row)
                fresh += [] if is_settled else [row]
        # A disturbance outlasts a row, so a loss has its other runs in later passes.
        for row in fresh * (0 if options.quick else RUNS - 1):
            if not row.fault and row.ratio > LOSS:
                measure(*workers, row, is_first=False)
    finally:
        for worker in workers:
            worker.process.kill()
        if options.save:
            options.save.write_text("".join(json.dumps(asdict(row)) + "\n" for row in rows))
        names = {sample.name for _, _, sample in samples(options.topics, options.k)}
        report(rows, set() if options.again or options.size else names, options.above)
    return int(not rows or any(row.fault for row in rows))


if __name__ == "__main__":
    sys.exit(main())
