#!/usr/bin/env python3
"""Counts what a training step, a decoding step and some layers ask of a GPU, and fails above the limits.

It needs the driver that only counts, which `make count-gpu` builds. Launches include products.
"""

import ctypes
import math
import sys
from collections.abc import Callable

import gpu_models as models

import rtensor as torch
from rtensor.nn import functional as F

COUNTS = (ctypes.c_uint64 * 5).in_dll(ctypes.CDLL("libcuda.so.1"), "counts")
excesses: list[str] = []


def report(name: str, work: Callable[[], object], **limits: float) -> None:
    """Counts the third run. The kernels are those that the earlier ones had to compile."""
    COUNTS[:] = [0] * len(COUNTS)
    work(), work()
    kernels, before = COUNTS[-1], torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    COUNTS[:] = [0] * len(COUNTS)
    work()
    launches, products, waits, allocated, _ = COUNTS
    found = {"launches": launches + products, "products": products, "waits": waits, "megabytes": allocated / 1e6}
    found |= {"peak": (torch.cuda.max_memory_allocated() - before) / 1e6, "kernels": kernels}
    print(f"{name:30}", *(f"{key} {value:5.0f}" for key, value in found.items()), flush=True)
    for key, value in found.items():
        if value > limits.get(key, math.inf):
            excesses.append(f"{name.strip()}: expected at most {limits[key]} {key}, got {value}")


def training() -> None:
    passes, clip, update = models.training(torch, models.gpt2(torch), torch.randint(50304, (8, 1024)))
    report("GPT-2: forward and backward", passes, launches=630, waits=0, megabytes=20_000)
    report("GPT-2: clip_grad_norm_", clip)
    report("GPT-2: AdamW", update)
    report("GPT-2: both of those", lambda: (clip(), update()), launches=20, waits=0)


def layers() -> None:
    def leaf(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, requires_grad=True)

    def both(name: str, function: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> None:
        with torch.no_grad():
            report(name, lambda: function(*inputs))
            grad = function(*inputs)
        report("  with backward", lambda: torch.autograd.grad(function(*inputs), inputs, grad))

    x, row, heads = leaf(8192, 768), leaf(768), [leaf(8, 12, 1024, 64) for _ in range(3)]
    tokens = torch.zeros(8192, dtype=torch.int64)
    both("attention", lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), *heads)
    both("layer_norm", lambda x, w, b: F.layer_norm(x, [768], w, b), x, row, leaf(768))
    both("rms_norm", lambda x, w: F.rms_norm(x, [768], w), x, row)
    both("linear", F.linear, x, leaf(3072, 768), leaf(3072))
    both("gelu", F.gelu, x)
    both("dropout", lambda x: F.dropout(x, 0.1), x)
    both("softmax", lambda x: x.softmax(-1), x)
    both("embedding", lambda table: F.embedding(tokens, table), leaf(50304, 768))
    both("cross_entropy", lambda scores: F.cross_entropy(scores, tokens), leaf(8192, 50304))
    with torch.no_grad():
        q, cache, mask = leaf(1, 32, 1, 128), leaf(1, 8, 4096, 128), torch.ones(1, 1, 1, 4096, dtype=torch.bool)
        report("attention of one token", lambda: F.scaled_dot_product_attention(q, cache, cache, enable_gqa=True))
        report("  masked", lambda: F.scaled_dot_product_attention(q, cache, cache, mask, enable_gqa=True))
        report("cat of two", lambda: torch.cat([cache, cache[:, :, :1]], 2))
        report("index_copy_", lambda: cache.index_copy_(2, tokens[:1], q[:, :8]))
        long = [leaf(1, 32, 8192, 128) for _ in range(3)]
        report(
            "attention of 8,192 tokens", lambda: F.scaled_dot_product_attention(*long, is_causal=True), megabytes=200
        )


def decoding() -> None:
    scores = models.llama(torch)

    def step() -> torch.Tensor:
        return scores().argmax()

    report("Llama: one token", lambda: int(step()), launches=1000, waits=1)
    report("  compiled", lambda: int(torch.compile(step)()), launches=520, waits=1)
    replay = models.replaying(torch, step)
    report("  replayed", lambda: int(replay()), launches=1, waits=1)


if __name__ == "__main__":
    with torch.device("cuda"):
        for counted in training, decoding, layers:
            counted()
    sys.exit("\n".join(excesses) or None)
