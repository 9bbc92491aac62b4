"""Times the sweep's cases in the library that the argument names. Plans come in and figures go out as JSON lines."""

import functools
import importlib
import json
import re
import sys
import time
import timeit
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

from sweep_cases import Case, Plan

SLICE_SECONDS, SLICES = 0.0003, 5
# After a first call that is not timed, long calls are repeated only until they have taken this long.
ENOUGH_SECONDS = 0.012
SAMPLED_VALUES = 61


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def fingerprint(x: Any) -> list[Any]:
    """The shape, and the magnitudes of some elements; the sign of a factor is free."""
    if x.layout != x.new_empty(0).layout or not x.numel():
        return [list(x.shape), []]
    x = x.detach()
    for dim, size in enumerate(x.shape):
        x = x[(slice(None),) * dim + (slice(None, None, int(size / SAMPLED_VALUES ** (1 / x.ndim)) | 1),)]
    return [list(x.shape), (x.abs() if x.is_complex() else x.double().abs()).flatten().tolist()]


def first_call(library: ModuleType, case: Case, weighs: bool) -> dict[str, Any]:
    """What a call gives. If it `weighs`, also its working memory, and the bytes of its operands and results."""
    if weighs:
        library._C._release_caches()
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
    results = case.tensors(case.run())
    found = {}
    if weighs:
        peak, made = resident("VmHWM") - before, sum(x.nbytes for x in results)
        found = {"working": peak - made, "bytes": made + sum(x.nbytes for x in case.operands)}
    return found | {"values": [fingerprint(x) for x in results[:8]]}


def best_seconds(case: Case) -> float:
    timer, start = timeit.Timer(case.run), time.perf_counter()
    best = timer.timeit(1)
    calls = max(1, int(SLICE_SECONDS / best))
    for _ in range(SLICES):
        if time.perf_counter() - start > ENOUGH_SECONDS:
            break
        best = min(best, timer.timeit(calls) / calls)
    return best


def main() -> None:
    warnings.simplefilter("ignore")
    library = importlib.import_module(sys.argv[1])
    build = functools.lru_cache(1)(functools.partial(Case, library))
    for line in sys.stdin:
        request = json.loads(line)
        try:
            case = build(Plan(**request["plan"]))
            answer = first_call(library, case, request["weighs"])
            answer["seconds"] = best_seconds(case)
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"[:200]
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
