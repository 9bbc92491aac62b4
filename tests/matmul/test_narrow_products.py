"""Products of half precision and narrow integers, which are widened a block at a time."""

import pytest

import rtensor as torch
from processes import extra_bytes, output_of

SHAPES = {
    "one row": ((1, 9000), (9000, 300)),
    "three rows, in pairs": ((3, 1038), (1038, 131)),
    "few rows": ((7, 2500), (2500, 130)),
    "few rows, wide": ((32, 40), (40, 70_001)),
    "few rows, deep": ((5, 17_000), (17_000, 1030)),
    "few columns": ((2000, 300), (300, 3)),
    "every loop cut": ((1030, 1101), (1101, 1050)),
    "deep": ((2, 600_001), (600_001, 3)),
    "deep, in pairs": ((1, 70_002), (70_002, 1)),
    "tall": ((200_001, 9), (9, 7)),
    "batched": ((301, 70, 60), (301, 60, 50)),
    "broadcast": ((5, 1, 330, 20), (9, 20, 210)),
    "empty sum": ((1500, 0), (0, 1500)),
}


def whole_numbers(shape, dtype, seed, limit=3):
    return torch.randint(-limit, limit + 1, shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def layouts(x):
    return x, x.mT.contiguous().mT, torch.stack([x, x], -1)[..., 1]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
def test_a_half_product_is_rounded_once(shapes, dtype):
    """Small whole numbers make every sum exact in `float32`, but not in half precision."""
    a, b = (whole_numbers(shape, dtype, seed, 7) for seed, shape in enumerate(shapes))
    exact = a.double() @ b.double()
    for left, right in zip(layouts(a), layouts(b), strict=True):
        assert torch.equal(left @ right, exact.to(dtype))
    if a.ndim == 2:
        bias = whole_numbers(b.shape[1:], dtype, 2)
        assert torch.equal(torch.addmm(bias, a, layouts(b)[1], alpha=0.5), (exact / 2 + bias.double()).to(dtype))


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int16, torch.int32])
@pytest.mark.parametrize("name", ["one row", "deep", "tall", "batched", "broadcast", "empty sum"])
def test_an_integer_product_wraps(name, dtype):
    a, b = (whole_numbers(shape, dtype, seed, 30_000) for seed, shape in enumerate(SHAPES[name]))
    assert torch.equal(a @ layouts(b)[1], (a.long() @ b.long()).to(dtype))


def test_expanded_factors_and_an_addend_for_each_element():
    a, b = whole_numbers((1, 300, 1), torch.float16, 0), whole_numbers((1, 200, 310), torch.float16, 1)
    operands = [whole_numbers((30, 300, 310), torch.float16, 2), a.expand(30, 300, 200), b.expand(30, 200, 310)]
    assert torch.equal(torch.baddbmm(*operands), torch.baddbmm(*(x.double() for x in operands)).half())


def test_bits_do_not_depend_on_the_thread_count():
    code = """
import rtensor as torch
torch.manual_seed(0)
for m, k, n in [(1, 9000, 300), (9, 2500, 300), (2000, 300, 2), (600, 3000, 500), (2, 600_000, 3)]:
    a, b = torch.randn(m, k).half(), torch.randn(n, k).half()
    results = []
    for threads in (1, 5):
        torch.set_num_threads(threads)
        results.append(a @ b.T)
    assert torch.equal(*results), (m, k, n)
"""
    output_of(code)


@pytest.mark.parametrize(
    ("dtype", "a", "b", "call"),
    [
        ("int8", (2, 4096), (4096, 8192), "a @ b"),
        ("int8", (1 << 20, 32), (32, 2), "a @ b"),
        ("float16", (64, 4096), (4096, 4096), "torch.nn.functional.linear(a, b, b[0])"),
        ("float16", (32, 32), (1 << 19, 32), "torch.nn.functional.linear(a, b)"),
        ("float16", (1, 1 << 24), (1 << 24, 1), "a @ b"),
        ("bfloat16", (4096, 64, 64), (4096, 64, 64), "a @ b"),
        ("bfloat16", (4, 1, 8, 2048), (4, 2048, 2048), "a @ b.mT"),
    ],
)
def test_no_operand_or_result_is_widened_whole(dtype, a, b, call):
    setup = f"a, b = (torch.ones(shape, dtype=torch.{dtype}) for shape in [{a}, {b}])"
    assert extra_bytes(setup, f"[{call}]") < 16e6
