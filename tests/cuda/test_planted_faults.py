"""The kernels' tests must fail, under the emulator, once a barrier is removed or an index is shifted."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

KERNELS = Path(__file__).parents[2] / "crates/cuda/kernels"
BARRIER = "__syncthreads();"
TESTS = {
    "attention": "test_attention",
    "attention_backward": "test_attention",
    "convolve": "convolution",
    "distance": "distances",
    "generate": "philox",
    "indexed": "scatters",
    "merged": "test_merging",
    "nonzero": "nonzero",
    "packets": "packets",
    "pool": "pooling",
    "product": "integer_products",
    "reduce": "reductions",
    "scan": "scans",
    "sort": "sorting",
    "teams": "scans",
    "transpose": "transposing",
}
SHIFTS = [
    ("convolve", "width.read_by(x, k)", "width.read_by(x, k + 1)"),
    ("generate", "first + i < length", "first + i <= length"),
    ("indexed", "total_at(rank)", "total_at(rank - 1)"),
    ("nonzero", "counts[blockIdx.x - 1]", "counts[blockIdx.x]"),
    ("packets", "if (i < count) pointer", "if (i <= count) pointer"),
    ("pool", "axis.kernel - 1", "axis.kernel"),
    ("reduce", "(part + 1) * part_length", "(part + 1) * part_length + 1"),
    ("scan", "total_of(earlier, lane)", "total_of(earlier + 1, lane)"),
    ("sort", "first - middle - 1", "first - middle"),
]


def faults():
    for path in sorted(KERNELS.glob("*.cuh")):
        for number, found in enumerate(re.finditer(re.escape(BARRIER), path.read_text())):
            yield pytest.param(path.stem, found.start(), BARRIER, "", id=f"{path.stem}-barrier-{number}")
    for name, old, new in SHIFTS:
        yield pytest.param(name, (KERNELS / f"{name}.cuh").read_text().index(old), old, new, id=f"{name}-index")


@pytest.mark.parametrize(("name", "start", "old", "new"), list(faults()))
def test_a_fault_is_caught(name, start, old, new, emulator, tmp_path):
    path = shutil.copytree(KERNELS, tmp_path / "kernels") / f"{name}.cuh"
    text = path.read_text()
    path.write_text(text[:start] + new + text[start + len(old) :])
    files = [Path(__file__).with_name(f"test_{file}.py") for file in ("kernels", "libraries", "attention", "merging")]
    command = [sys.executable, "-m", "pytest", "-xs", *files, "-k", TESTS[name]]
    environment = os.environ | {"RTENSOR_KERNEL_FOLDER": str(path.parent)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert re.search("AssertionError|E +assert|CUDA emulator: |Segmentation fault", result.stdout + result.stderr)
    assert result.returncode != 0
