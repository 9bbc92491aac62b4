"""Grows the operators' test samples into benchmark cases. Each library's process builds the same case from its plan."""

import functools
import math
import random
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import rtensor

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from calls import flattened, replaced
from samples import TOPICS
from samples._draw import TESTED, Domain, Draw, Input
from samples._sample import Sample
from table import Route, routes

SAMPLES = [(f"{family}/{topic}", sample) for (family, topic), samples in TOPICS.items() for sample in samples]
POOL_ELEMENTS = 4_500_000


class GrownDraw(Draw):
    """Makes the same seeded choices at any scale, which multiplies the sizes."""

    def __init__(self, seed: int, scale: float) -> None:
        self.choices, self.scale = random.Random(seed), scale
        super().__init__(None, empty=False)

    def integer(self, low: int, high: int) -> int:
        return low + int(self.choices.random() * (high - low + 1))

    def grown(self, size: int) -> int:
        return size and max(1, round(size * self.scale))

    def size(self) -> int:
        return self.grown(self.choice(3, 4, 5))

    def shape(self, least: int = 0, most: int = 3) -> tuple[int, ...]:
        return tuple(self.size() for _ in range(self.integer(min(max(least, 1), most), most)))


@dataclass(frozen=True)
class Plan:
    """One case, as numbers and names that can be sent to another process."""

    sample: int
    seed: int
    dtype: str
    layout: str
    route: int = 0
    scale: float = 1
    backward: bool = False


@functools.lru_cache(2)
def template(sample: int, seed: int, scale: float) -> tuple[list[Any], dict[str, Any]]:
    args = list(SAMPLES[sample][1].arguments(GrownDraw(seed, scale)))
    return (args[:-1], args[-1]) if args and isinstance(args[-1], dict) else (args, {})


def dtype_name(dtype: object) -> str:
    return str(dtype).rpartition(".")[2]


# Drawing values takes far longer than most operators do.
@functools.lru_cache(24)
def filled(library: ModuleType, domain: Any, shape: tuple[int, ...], dtype: str) -> Any:
    values = domain.fill(np.random.default_rng(0), shape, getattr(rtensor, dtype))
    return library.from_numpy(np.array(values, order="C")).to(getattr(library, dtype), copy=True)


def values(library: ModuleType, x: Input, dtype: str, position: int) -> Any:
    if not isinstance(x.domain, Domain):
        return filled(library, x.domain, x.shape, dtype)
    count, start = math.prod(x.shape), 4099 * (position % 16)
    size = POOL_ELEMENTS if start + count > POOL_ELEMENTS >> 5 else POOL_ELEMENTS >> 5
    pool = filled(library, x.domain, (max(size, start + count),), dtype)
    return pool[start : start + count].view(x.shape)


def laid_out(x: Any, layout: str) -> Any:
    """A copy. `permuted` is transposed, or channels last from four dimensions on; `gapped` has a step of two."""
    if layout == "contiguous" or not x.ndim:
        return x.clone()
    if layout == "gapped" or x.ndim == 1:
        return x.new_zeros((*x.shape[:-1], 2 * x.shape[-1]))[..., ::2].copy_(x).detach()
    dim = 1 if x.ndim > 3 else -2
    return x.movedim(dim, -1).contiguous().clone().movedim(-1, dim).detach()


def arguments(library: ModuleType, plan: Plan) -> tuple[list[Any], dict[str, Any], list[Any]]:
    """The positional and keyword arguments, and those of them that have the dtype under test."""
    inputs = []

    def fill(item: object) -> object:
        if isinstance(item, Input):
            inputs.append(laid_out(values(library, item, plan.dtype, len(inputs)), plan.layout))
            return inputs[-1]
        if isinstance(item, np.ndarray):
            tensor = library.from_numpy(np.array(item, order="C")).clone()
            # PyTorch wants the weights, boxes and cutoffs that a sample gives in double precision to match the input.
            return tensor.float() if item.dtype == float and plan.dtype == "float32" else tensor
        return getattr(library, plan.dtype if item is TESTED else dtype_name(item))

    kinds = (Input, np.ndarray, type(TESTED), rtensor.dtype)
    return *replaced(template(plan.sample, plan.seed, plan.scale), kinds, fill), inputs


@functools.lru_cache(8)
def spellings(sample: int, seed: int, dtype: str) -> list[Route]:
    args, kwargs, _ = arguments(rtensor, Plan(sample, seed, dtype, "contiguous"))
    return routes(SAMPLES[sample][1].name, args, kwargs)


def bound(library: ModuleType, route: Route, args: list[Any], kwargs: dict[str, Any]) -> Callable[[], Any]:
    entry = route.entry
    if entry.form == "function":
        function = functools.reduce(getattr, [*filter(None, entry.module.split(".")), entry.name], library)
        return functools.partial(function, *args, **kwargs)
    if entry.form == "property":
        return functools.partial(getattr, args[0], entry.name)
    return functools.partial(getattr(args[0], entry.name), *args[1:], **kwargs)


class Case:
    """A call that can be repeated. With `backward` it is the forward pass and then the gradients of all inputs."""

    def __init__(self, library: ModuleType, plan: Plan) -> None:
        args, kwargs, inputs = arguments(library, plan)
        self.library = library
        self.operands = flattened([args, kwargs], library.Tensor)
        self.run = forward = bound(library, spellings(plan.sample, plan.seed, plan.dtype)[plan.route], args, kwargs)
        if not plan.backward:
            return
        for x in inputs:
            x.requires_grad_()
        outputs = self.tensors(first := forward())
        tracked = [at for at, output in enumerate(outputs) if output.requires_grad]
        if not tracked:
            raise ValueError("no result has a gradient")
        grads = [
            values(library, Input(tuple(outputs[at].shape), Domain(0.5, 1)), dtype_name(outputs[at].dtype), 7).clone()
            for at in tracked
        ]
        self.operands += grads
        gradient, is_single = library.autograd.grad, isinstance(first, library.Tensor)

        def both() -> tuple[Any, Any]:
            result = forward()
            roots = result if is_single else [result[at] for at in tracked]
            return result, gradient(roots, inputs, grads, allow_unused=True)

        self.run = both

    def tensors(self, result: object) -> list[Any]:
        return flattened(result, self.library.Tensor)


def samples(topics: list[str], pattern: str) -> Iterator[tuple[int, str, Sample]]:
    for index, (topic, sample) in enumerate(SAMPLES):
        is_chosen = not topics or topic in topics or topic.partition("/")[0] in topics
        if is_chosen and re.search(pattern, sample.name):
            yield index, topic, sample
