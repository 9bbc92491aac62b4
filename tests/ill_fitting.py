"""Calls every overload with arguments that do not fit: `python tests/ill_fitting.py EXAMPLES [NAME...]`. Linux only.

Each operator runs in a forked process with little memory, so that a crash or a hang is reported with its call.
"""

import math
import mmap
import os
import resource
import signal
import sys
import traceback
import warnings
from collections import defaultdict

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import rtensor as torch
from arrays import ALL
from calls import Call, drawn, flattened
from samples import SAMPLES
from table import ROUTES, routes

REFUSALS = (RuntimeError, IndexError, TypeError, ValueError, OverflowError, MemoryError, ZeroDivisionError)
CALL_SECONDS, ADDRESS_SPACE, CALLS_PER_EXAMPLE = 20, 1 << 30, 4

INTEGERS = (0, 1, 1, 2, 3, -1, -2, 7, 65, -65, 2**31 - 1, 2**31, 2**32 + 1, 2**62, 2**63 - 1, -(2**63), 2**64)
FLOATS = (0.0, 0.5, 1.0, 2.0, -1.0, 1e-300, 1e300, -1e300, math.inf, -math.inf, math.nan)
WORDS = ("", "N", "sum", "mean", "none", "amax", "fro", "L", "reflect", "same", "nearest", "ij,jk", "é\0")


def tensor(rng, like=None):
    """Any tensor, or one that is nearly `like`."""
    shape = [rng.choice((0, 1, 2, 2, 3, 3)) for _ in range(rng.randrange(6))]
    dtype = rng.choice((torch.float32, torch.int64, rng.choice(ALL)))
    if like is not None:
        shape, dtype = list(like.shape), like.dtype if like.dtype in ALL and rng.random() < 0.8 else dtype
        if rng.random() < 0.5:
            at = rng.randrange(len(shape) + 1)
            shape[at : at + rng.randrange(2)] = rng.choice(([], [0], [1], [2], [7]))
    is_inexact = dtype.is_floating_point or dtype.is_complex
    pool = (FLOATS if is_inexact else INTEGERS[:-1])[: rng.choice((2, 5, 99))]
    values = [rng.choice(pool) for _ in range(math.prod(shape))]
    x = torch.tensor(values, dtype=torch.float64 if is_inexact else torch.int64).view(shape).to(dtype)
    match rng.randrange(14):
        case 0 if values:
            return x.flatten()[0].expand(shape)
        case 1:
            return x.transpose(0, -1).contiguous().transpose(0, -1)
        case 2 | 3 if is_inexact:
            return x.requires_grad_()
        case 4 if dtype in (torch.float32, torch.int64):
            return x.to_sparse_csr() if x.ndim == 2 and rng.random() < 0.5 else x.to_sparse()
        case 5 if dtype == torch.float32 and like is None:
            return rng.choice((x.to_mkldnn, lambda: torch.quantize_per_tensor(x, 0.5, 1, torch.quint8)))()
    return x


def argument(rng, kind, earlier):
    def several(kind):
        return [argument(rng, kind, earlier) for _ in range(rng.choice((0, 1, 1, 2, 2, 3, 4)))]

    def one_of(*kinds):
        return argument(rng, rng.choice(kinds), earlier)

    def alike():
        other = rng.choice(flattened(earlier, torch.Tensor) or [None])
        return other if other is not None and rng.random() < 0.2 else tensor(rng, rng.choice((other, other, None)))

    return {
        "Tensor": alike,
        "Operand": lambda: one_of("Tensor", "Tensor", "Number"),
        "Number": lambda: one_of("Int", "Float", "Bool") if rng.random() < 0.9 else 1j,
        "Int": lambda: rng.choice(INTEGERS[: rng.choice((6, 99))]),
        "Float": lambda: rng.choice(FLOATS),
        "Bool": lambda: rng.random() < 0.5,
        "Str": lambda: rng.choice(WORDS),
        "Dim": lambda: one_of("Int", "Int", "Int", "Str"),
        "DType": lambda: rng.choice(ALL),
        "Device": lambda: rng.choice(("cpu", "cpu", "cpu:-1", "cuda:99", "")),
        "Layout": lambda: rng.choice((torch.strided, torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)),
        "MemoryFormat": lambda: rng.choice((torch.contiguous_format, torch.channels_last, torch.preserve_format)),
        "Generator": torch.Generator,
        "Storage": lambda: torch.zeros(rng.randrange(5)).untyped_storage(),
        "NamedSizes": lambda: list(zip(several("Str"), several("Int"), strict=False)),
        "IntLists": lambda: several("Ints"),
        "Names": lambda: several("Str"),
        **dict.fromkeys(("Ints", "IntList", "Dims", "Sizes"), lambda: several("Int")),
        **dict.fromkeys(("Tensors", "Floats", "Bools"), lambda: several(kind[:-1])),
    }[kind]()


def invented(rng, route):
    """Arguments of the right types and nothing more."""
    args, kwargs, by_keyword = [], {}, False
    for param in route.overload.params:
        by_keyword |= param.keyword_only
        if param.default is not None and rng.random() < (0.8 if param.keyword_only else 0.3):
            by_keyword = True
            continue
        kind = "Tensor" if not args and route.entry.form != "function" else param.kind
        value = argument(rng, kind, (args, kwargs))
        kwargs.update({param.name: value}) if by_keyword else args.append(value)
    return args, kwargs


def spoiled(rng, route, args, kwargs):
    """A good call with one fault, which gets past more of the checks than an invented one."""
    params = route.overload.params
    at = rng.randrange(len(params))
    place, key = (args, at) if at < len(args) else (kwargs, params[at].name)
    old = args[at] if at < len(args) else kwargs.get(key)
    if isinstance(old, list | tuple) and old and rng.random() < 0.7:
        place[key] = old = list(old)
        place, key = old, rng.randrange(len(old))
        place[key] = tensor(rng, old[key]) if torch.is_tensor(old[key]) else argument(rng, "Int", [])
    else:
        place[key] = tensor(rng, old) if torch.is_tensor(old) else argument(rng, params[at].kind, (args, kwargs))
    return args, kwargs


def state(x):
    return x.dtype, x.layout, x.shape, repr((x.dequantize() if x.is_quantized else x.detach().to_dense()).tolist())


def attempt(route, args, kwargs, board):
    operands = flattened((args, kwargs), torch.Tensor)
    before = list(map(state, operands))
    board[:] = f"{route} {args} {kwargs}".encode()[: len(board)].ljust(len(board))
    signal.alarm(CALL_SECONDS)
    try:
        results = flattened(route(args, kwargs), torch.Tensor)
    except REFUSALS as error:
        assert str(error), "the exception has no message"
        assert list(map(state, operands)) == before, f"an operand changed before: {error}"
        return
    for result in results[:3]:
        if result.grad_fn is not None and result.numel() < 10_000:
            try:
                result.backward(result.detach(), retain_graph=True)
            except REFUSALS as error:
                assert str(error), "the exception has no message"


def exercise(name, samples, examples, board, count):
    quick = settings(
        max_examples=examples, database=None, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    rngs = st.randoms(use_true_random=True)

    def counted(route, arguments):
        count[0] += 1
        attempt(route, *arguments, board)

    @seed(name)
    @quick
    @given(rngs)
    def invent(rng):
        for route in ROUTES[name]:
            counted(route, invented(rng, route))

    invent()
    for sample in samples:

        @seed(name)
        @quick
        @given(st.just(sample), drawn(sample), rngs)
        def spoil(sample, arguments, rng):
            call = Call(sample, arguments, rng.choice(sample.dtypes))
            for route in rng.choices(routes(name, *call.tensors()), k=CALLS_PER_EXAMPLE):
                if route.overload.params:
                    counted(route, spoiled(rng, route, *call.tensors()))

        spoil()


def main(examples, *names):
    warnings.simplefilter("ignore")
    board, count, samples = mmap.mmap(-1, 1500), memoryview(mmap.mmap(-1, 8)).cast("q"), defaultdict(list)
    for sample in SAMPLES:
        samples[sample.name].append(sample)
    faults = 0
    for name in names or sorted(ROUTES):
        if (child := os.fork()) == 0:
            with open("/proc/self/statm") as pages:
                room = int(pages.read().split()[0]) * mmap.PAGESIZE + ADDRESS_SPACE
            resource.setrlimit(resource.RLIMIT_AS, (room, room))
            try:
                exercise(name, samples[name], int(examples), board, count)
            except BaseException as error:
                print(traceback.format_exception_only(error)[0][:400], flush=True)
                os._exit(1)
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            faults += 1
            print(f"FAULT {name}, status {status}: {board[:].decode(errors='replace').rstrip()}\n", flush=True)
    print(f"{count[0]} calls, {faults} operators with a fault")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
