#!/usr/bin/env python3
"""Times TH's element access beside NumPy's, and fails if it costs more than indexing one NumPy element twice."""

import sys
import timeit

SETUP = """
import numpy as np, rtensor as torch
from rtensor.th.long import c_get2d_, c_set2d_
x, a = torch.zeros(4, 4, dtype=torch.int64), np.zeros((4, 4), np.int64)
"""
PAIRS = {"c_get2d_(x, 1, 2)": "a[1, 2]; a[1, 2]", "c_set2d_(x, 1, 2, 7)": "a[1, 2] = 7; a[1, 2] = 7"}
ROUNDS, CALLS = 50, 20_000


def main() -> int:
    slower = False
    for pair in PAIRS.items():
        timers = [timeit.Timer(statement, SETUP) for statement in pair]
        rounds = [[timer.timeit(CALLS) / CALLS * 1e9 for timer in timers] for _ in range(ROUNDS)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        print(f"{pair[0]:22}{ours:5.0f} ns    {pair[1]:26}{theirs:5.0f} ns")
        slower |= ours > theirs
    return int(slower)


if __name__ == "__main__":
    sys.exit(main())
