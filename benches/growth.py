"""How time and peak memory grow when a size grows tenfold, beside how the work does. Linux only."""

import math
import multiprocessing
import resource
import timeit

from compare import builders

# The size, the factor by which the work grows, the inputs and the statement. Both sizes are past the caches.
CASES = {
    "add": (10_000_000, 10, "x = torch.rand(n)", "x + x"),
    "sum": (10_000_000, 10, "x = torch.rand(n)", "x.sum()"),
    "cumsum": (10_000_000, 10, "x = torch.rand(n)", "x.cumsum(0)"),
    "mask": (10_000_000, 10, "x = torch.rand(n); k = x > 0.5", "x[k]"),
    "transposing copy": (10_000, 10, "x = torch.rand(n, 1000)", "x.T.contiguous()"),
    "sort": (1_000_000, 10 * math.log(1e7, 1e6), "x = torch.rand(n)", "x.sort()"),
    "product": (2000, 10, "x = torch.rand(n, 1000); w = torch.rand(1000, 1000)", "x @ w"),
    "convolution": (16, 10, "x = torch.rand(n, 64, 56, 56); w = torch.rand(64, 64, 3, 3)", "F.conv2d(x, w, padding=1)"),
    "attention": (1000, 100, "x = torch.rand(1, 4, n, 64)", "F.scaled_dot_product_attention(x, x, x)"),
    "LSTM with backward": (200, 10, "m = torch.nn.LSTM(64, 64); x = f(n, 16, 64)", "m(x)[0].sum().backward()"),
    "graph of n nodes": (20_000, 10, "x = f(4).requires_grad_()", "sum([x] * n).sum().backward()"),
}


def measure(inputs: str, statement: str, n: int) -> tuple[float, float]:
    scope = builders("rtensor", 1) | {"n": n}
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    exec(inputs, scope)
    seconds = min(timeit.repeat(statement, globals=scope, repeat=3, number=1))
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000


def main() -> None:
    print(f"{'':20}{'work':>7}{'time':>7}{'memory':>7}")
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for name, (n, work, *program) in CASES.items():
            small, large = (pool.apply(measure, (*program, size)) for size in (n, 10 * n))
            print(
                f"{name:20}{work:7.1f}{large[0] / small[0]:7.1f}{large[1] / small[1]:7.1f}"
                f"  ({large[0]:.3f} s, {large[1]:.0f} MB)"
            )


if __name__ == "__main__":
    main()
