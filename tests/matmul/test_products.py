"""Products large enough for each specialised path. Small integers make every sum exact, whatever its order."""

import numpy as np
import pytest

import rtensor as torch

LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: x.t().contiguous().t(),
    "shifted": lambda x: torch.nn.functional.pad(x, (1, 1), value=torch.nan)[:, 1:-1],
    "padded": lambda x: torch.nn.functional.pad(x.t(), (0, 1), value=torch.nan)[:, :-1].t(),
    "strided": lambda x: x.repeat_interleave(2, 1)[:, ::2],
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize(("rows", "depth", "columns"), [(m, k, 301) for m in (1, 4, 19, 70) for k in (33, 96, 1101)])
def test_every_layout_gives_the_exact_sum_rounded_once(rows, depth, columns, dtype):
    rng = np.random.default_rng(0)
    a, b, bias = (rng.integers(-3, 4, shape) for shape in ((rows, depth), (depth, columns), (columns,)))
    plain, scaled = (torch.tensor(exact).to(dtype) for exact in (a @ b + bias, 2 * (a @ b) - bias))
    a, b, bias = (torch.tensor(x).to(dtype) for x in (a, b, bias))
    for x in (layout(a) for layout in LAYOUTS.values()):
        for name, layout in LAYOUTS.items():
            assert torch.equal(torch.addmm(bias, x, layout(b)), plain), (x.stride(), name)
            assert torch.equal(torch.addmm(bias, x, layout(b), beta=-1, alpha=2), scaled), (x.stride(), name)


@pytest.mark.parametrize("ends", [[3, 1], [-1, 2], [2, 5], [4]])
def test_grouped_mm_refuses_offsets_that_do_not_cut_its_rows(ends):
    with pytest.raises(RuntimeError, match="expected offs"):
        torch.nn.functional.grouped_mm(torch.ones(4, 2), torch.ones(2, 2, 1), offs=torch.tensor(ends).int())
