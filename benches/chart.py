"""Draws the output of compare.py, read from standard input, as docs/performance.svg."""

import re
import sys
from collections import defaultdict

import matplotlib.pyplot as plt

ratios: defaultdict[str, list[float]] = defaultdict(list)
for group, ratio in re.findall(r"^(\w+): .+ ([\d.]+)$", sys.stdin.read(), re.MULTILINE):
    if group != "half":  # PyTorch has no fast float16 product on every processor
        ratios[group].append(float(ratio))

plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "rtensor"}
figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
for group, values in ratios.items():
    axes.plot(values, [group] * len(values), "o", color="tab:blue", alpha=0.6)
axes.axvline(1, color="grey")
axes.invert_yaxis()
axes.set_xscale("log")
axes.set_xticks(ticks := [0.05, 0.1, 0.2, 0.5, 1, 2], map(str, ticks))
axes.set_xlabel("rtensor's time over the faster of PyTorch and NumPy, one dot for each workload")
figure.savefig("docs/performance.svg", metadata={"Date": None})
