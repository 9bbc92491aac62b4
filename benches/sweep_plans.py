"""Chooses the sweep's cases for a sample: dtypes, layouts, a spelling that PyTorch has, and the scale for each size."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType

import numpy as np
from sweep_cases import SAMPLES, Case, Input, Plan, dtype_name, flattened, spellings, template

import rtensor

SIZES = {"small": 1_000, "large": 4_000_000}
# Where the work grows faster than the size. Products, convolutions and attention count their own operations.
MOST_ELEMENTS = {"linalg": 250_000, "linalg/eigen": 100_000, "linalg/svd": 100_000, "linalg/products": 4_000_000}
MOST_ELEMENTS |= {"matmul/distance": 250_000, "nn/ctc": 1_000_000, "nn/regions": 20_000}
MOST_FLOPS, MOST_RESULTS = 1e9, 4_000
OTHER_DTYPES = ["float64", "bfloat16", "int64", "complex64"]
RARE_DTYPES = ["complex128", "float16", "int32", "uint8", "bool"]
SEEDS = 6


def attempt(library: ModuleType, plan: Plan) -> bool:
    try:
        Case(library, plan).run()
    except Exception:
        return False
    return True


def operand_elements(plan: Plan) -> int:
    operands = flattened(template(plan.sample, plan.seed, plan.scale), (Input, np.ndarray))
    return max((math.prod(x.shape) for x in operands), default=0)


def extent(plan: Plan) -> np.ndarray:
    """The elements of the largest operand and of the largest result, the floating-point operations, and the results."""
    case, before = Case(rtensor, replace(plan, layout="contiguous")), sum(rtensor._C._flops())
    sizes = [x.numel() for x in case.tensors(case.run())]
    flops = sum(rtensor._C._flops()) - before
    return np.maximum([operand_elements(plan), max(sizes, default=0), flops, len(sizes)], 1.0)


def scales(plan: Plan) -> dict[str, float] | None:
    """The scale that gives each size, or None if the case does not grow."""
    topic = SAMPLES[plan.sample][0]
    if "nuc" in flattened(template(plan.sample, plan.seed, 1), str):
        topic = "linalg/svd"
    large = MOST_ELEMENTS.get(topic, MOST_ELEMENTS.get(topic.partition("/")[0], SIZES["large"]))
    # Each extent is nearly a power of the scale, so cheap trials tell where it reaches its limit.
    trials = [(1.0, extent(plan))]
    while len(trials) < 2 or (trials[-1][1][:2].max() < 12_000 and trials[-1][0] < 1e4):
        scale = trials[-1][0] * (2 if trials[-1][1][:2].max() > 500 or len(trials) < 3 else 4)
        trials.append((scale, extent(replace(plan, scale=scale))))

    def reaching(elements: int) -> float:
        above = next((at for at, (_, found) in enumerate(trials) if at and found[:2].max() >= elements), -1)
        (low, before), (high, after) = trials[above - 1], trials[above]
        powers = np.log(after / before) / math.log(high / low)
        if above < 0 or high < 8:
            powers = np.ceil(powers - 0.25)
        limits = np.array([elements, elements, MOST_FLOPS, MOST_RESULTS * (elements / large) ** 0.5])
        return high * min((limits / after)[powers > 0.3] ** (1 / powers[powers > 0.3]), default=math.inf)

    if trials[-1][1][:2].max() < 12_000 or reaching(large) == math.inf:
        return None
    return {"small": reaching(SIZES["small"]), "large": reaching(large)}


def spelled(peer: ModuleType, plan: Plan) -> Plan | None:
    """The plan with the first spelling that both libraries run."""
    try:
        routes = spellings(plan.sample, plan.seed, plan.dtype)
    except AssertionError:
        return None
    pure = [at for at, route in enumerate(routes) if route.in_place == routes[0].in_place]
    return next(
        (both for at in pure if attempt(peer, both := replace(plan, route=at)) and attempt(rtensor, both)), None
    )


def planned(peer: ModuleType, plan: Plan) -> list[tuple[str, Plan]]:
    """The rows of one dtype and layout, from the first of a few seeds that PyTorch runs and that grows."""
    fixed = []
    for seed in range(plan.seed, plan.seed + SEEDS):
        if not (found := spelled(peer, replace(plan, seed=seed))):
            continue
        try:
            grown = scales(found)
        except RuntimeError:
            continue
        if grown:
            small = replace(found, scale=grown["small"])
            # Shrinking a sample may break what its sizes must satisfy.
            if small.scale < 1 and not (attempt(peer, small) and attempt(rtensor, small)):
                small = found
            return [("small", small), ("large", replace(found, scale=grown["large"]))]
        fixed = fixed or [("small", found)]
    return fixed


def plans(peer: ModuleType, index: int, quick: bool) -> Iterator[tuple[str, Plan]]:
    """Sizes and plans: in float32 and one other dtype, contiguous and not, forward and backward."""
    sample = SAMPLES[index][1]
    # Seeds follow the name, so that a new sample changes no other's cases.
    earlier = sum(other.name == sample.name for _, other in SAMPLES[:index])
    choices = random.Random(f"{sample.name}{earlier}")
    accepted = {dtype_name(dtype) for dtype in sample.dtypes}
    dtypes = [name for name in ["float32", *choices.sample(OTHER_DTYPES, 4), *RARE_DTYPES] if name in accepted]
    seeds, done = [choices.getrandbits(30) for _ in range(4)], 0
    for dtype in dtypes:
        layouts = ["contiguous", ["permuted", "gapped"][done]][: 1 + sample.strided]
        rows = [
            row
            for at, layout in enumerate(layouts)
            if not quick or at == min(done, sample.strided)
            for row in planned(peer, Plan(index, seeds[2 * done + at], dtype, layout))
        ]
        for size, plan in rows:
            yield size, plan
            if sample.order and attempt(peer, replace(plan, backward=True, scale=1)):
                yield size, replace(plan, backward=True)
        if (done := done + bool(rows)) == 2:
            return
