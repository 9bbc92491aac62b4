#!/usr/bin/env python3
"""Times rtensor beside PyTorch on one GPU. Memory-bound work is also set against the speed of a plain copy.

A time is the best of several batches of calls, each ended by a wait for the GPU. A result that differs is a failure.
"""

import argparse
import importlib
import re
import sys
import time
import timeit
from types import ModuleType
from typing import Any

import gpu_models
import numpy as np
from compare import agree, fingerprint

BATCHES, BATCH_SECONDS = 5, 0.05

TINY = "x = f(8); y = f(8); m = f(4, 4)"
SQUARE = "x = f(s(8192), s(8192)); y = x + 1"
HALF = SQUARE + "; x = x.bfloat16(); y = y.bfloat16()"
IMAGES = "x = f(s(32), 64, s(56), s(56)); w = f(64, 64, 3, 3)"
DEFINITE = "a = f(s(2048), s(2048)).double(); a = a @ a.T / len(a) + torch.eye(len(a), device='cuda')"
HEADS = "x = [f(8, 12, s(1024), 64).bfloat16().requires_grad_() for _ in range(3)]"
CACHE = "q = f(1, 32, 1, 128).bfloat16(); k = f(1, 8, s(4096), 128).bfloat16(); v = k.flip(2)"
CAUSAL = "F.scaled_dot_product_attention(*x, is_causal=True)"
SCORES = "x = f(s(8192), s(50304)).bfloat16().requires_grad_(); k = i(x.shape[1], len(x))"
GPT2 = "parts = models.training(torch, models.gpt2(torch, s(12), s(50304)), i(s(50304), s(8), s(1024)))"
LLAMA = "step = models.llama(torch, s(32), s(128256), s(4096))"

# Name, inputs, statement, and how many times the size of x it must read and write if memory bounds it.
WORKLOADS = [
    ("launch: add", TINY, "x + y", None),
    ("launch: add in place", TINY, "x.add_(0.0)", None),
    ("launch: sum", TINY, "x.sum()", None),
    ("launch: matmul", TINY, "m @ m", None),
    ("pointwise: add", SQUARE, "x + y", 3),
    ("pointwise: exp", SQUARE, "x.exp()", 2),
    ("pointwise: broadcast a row", SQUARE, "x * y[0]", 2),
    ("pointwise: bfloat16 mul", HALF, "x * y", 3),
    ("pointwise: transpose", SQUARE, "x.T.contiguous()", 2),
    ("reduction: sum", SQUARE, "x.sum()", 1),
    ("reduction: sum of each row", SQUARE, "x.sum(1)", 1),
    ("reduction: sum of each column", SQUARE, "x.sum(0)", 1),
    ("reduction: argmax", SQUARE, "x.argmax(1)", 1),
    ("lanes: softmax", SQUARE, "x.softmax(1)", 2),
    ("lanes: cumsum", SQUARE, "x.cumsum(1)", 2),
    ("lanes: sort", "x = f(s(1 << 22))", "x.sort()[0]", None),
    ("lanes: topk", "x = f(32, s(50000))", "x.topk(10)[0]", None),
    ("indexed: take rows", "x = f(s(50000), 768); k = i(len(x), s(16384))", "x[k]", None),
    ("indexed: index_add", "x = f(s(5000), 64); k = i(len(x), s(50000)); y = x[k]", "x.index_add(0, k, y)", None),
    ("indexed: mask", SQUARE + "; m = x > 0.6", "x[m]", None),
    ("product: float32", SQUARE, "x @ y", None),
    ("product: bfloat16", HALF, "x @ y", None),
    ("product: batched", "x = f(96, s(512), 64).half()", "x @ x.mT", None),
    ("nn: conv 3x3", IMAGES, "F.conv2d(x, w, padding=1)", None),
    ("nn: max_pool2d", IMAGES, "F.max_pool2d(x, 3, 2, 1)", None),
    ("nn: batch_norm", IMAGES, "F.batch_norm(x, None, None, training=True)", None),
    ("nn: layer_norm", HALF, "F.layer_norm(x, x.shape[1:], y[0], y[1])", 2),
    ("nn: rms_norm", HALF, "F.rms_norm(x, x.shape[1:], y[0])", 2),
    ("nn: linear", HALF, "F.linear(x, y, y[0])", None),
    ("nn: cross_entropy, with backward", SCORES, "torch.autograd.grad(F.cross_entropy(x, k), x)[0]", 3),
    ("attention: causal", HEADS, CAUSAL, None),
    ("attention: with backward", HEADS, f"torch.autograd.grad({CAUSAL}, x, x[0])[2]", None),
    ("attention: one token", CACHE, "F.scaled_dot_product_attention(q, k, v, enable_gqa=True)", None),
    ("step: GPT-2 training", GPT2, "[part() for part in parts][0]", None),
    ("step: Llama token", LLAMA, "step()", None),
    ("step: Llama token, as a graph", LLAMA + "; step = models.replaying(torch, step)", "step()", None),
    ("linalg: solve", DEFINITE, "torch.linalg.solve(a, a[0] + 1)", None),
    ("linalg: eigvalsh", DEFINITE, "torch.linalg.eigvalsh(a)", None),
    ("other: stft", "x = f(s(4800000)); w = f(400)", "torch.stft(x, 400, 160, window=w, return_complex=True)", None),
]


def prepared(torch: ModuleType, inputs: str, scale: float) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    scope = {
        "torch": torch,
        "F": torch.nn.functional,
        "models": gpu_models,
        "s": lambda size: max(2, round(size * scale)),
        "f": lambda *shape: torch.tensor(rng.random(shape, np.float32) + 0.1, device="cuda"),
        "i": lambda high, *shape: torch.tensor(rng.integers(0, high, shape), device="cuda"),
    }
    with torch.device("cuda"):
        exec(inputs, scope)
    return scope


def seconds_per_call(statement: str, scope: dict[str, Any]) -> float:
    def after_waiting() -> float:
        scope["torch"].cuda.synchronize()
        return time.perf_counter()

    timer = timeit.Timer(statement, timer=after_waiting, globals=scope)
    calls = max(1, int(BATCH_SECONDS / min(timer.repeat(2, 1))))
    return min(timer.repeat(BATCHES, calls)) / calls


def fault_of(statement: str, scopes: list[dict[str, Any]]) -> str | None:
    try:
        results = [fingerprint(eval(statement, scope), statement) for scope in scopes]
    except RuntimeError as error:
        return str(error)
    return None if agree(*results) else "the results differ"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", metavar="REGEX", default="", help="only workloads whose name matches")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes")
    parser.add_argument("--peer", default="torch", help="the module to compare with")
    options = parser.parse_args()
    ours, theirs = (importlib.import_module(name) for name in ("rtensor", options.peer))

    scope = prepared(theirs, SQUARE, options.scale)
    bandwidth = 2 * scope["x"].nbytes / seconds_per_call("y.copy_(x)", scope)
    print(f"{ours.cuda.get_device_name()}: {options.peer} {theirs.__version__} copies {bandwidth / 1e9:.0f} GB/s")
    print(f"{'microseconds':32}{'rtensor':>11}{options.peer:>11}  ratio  of a copy's speed")
    failures = 0
    for name, inputs, statement, passes in WORKLOADS:
        if not re.search(options.k, name):
            continue
        scopes = [prepared(library, inputs, options.scale) for library in (ours, theirs)]
        if fault := fault_of(statement, scopes):
            print(f"{name:32}{fault}")
            failures += 1
            continue
        own, other = (seconds_per_call(statement, scope) for scope in scopes)
        share = f"{passes * scopes[0]['x'].nbytes / own / bandwidth:7.0%}" if passes else ""
        print(f"{name:32}{own * 1e6:11.1f}{other * 1e6:11.1f}{own / other:7.2f}{share}", flush=True)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
