"""Running code in a fresh interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SUBPROCESS_SECONDS = 300


def python(code, **variables):
    """Runs `code` in a new interpreter that can import the tests."""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | variables
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, cwd=Path(__file__).parent, env=environment, capture_output=True, text=True, timeout=SUBPROCESS_SECONDS
    )


def output_of(code, **variables):
    process = python(code, **variables)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def _peak_and_output(code):
    if not Path("/proc/self/status").exists():
        pytest.skip("it needs Linux")
    output = output_of(f"{code}\nprint(open('/proc/self/status').read())")
    return int(output.split("VmHWM:")[1].split()[0]) * 1024, output


def peak_bytes(code):
    """The most resident memory of a fresh interpreter that runs `code`. `getrusage` would count this one's too."""
    return _peak_and_output(code)[0]


def extra_bytes(setup, results):
    """The most memory that an expression for some tensors takes, beyond them and what `setup` left."""
    peak, output = _peak_and_output(f"""
import rtensor as torch
import rtensor.nn.functional  # its 6 MB of modules would otherwise load inside the expression
torch.set_num_threads(4)
{setup}
before = int(open('/proc/self/status').read().split('VmRSS:')[1].split()[0]) * 1024
print(before + sum(x.numel() * x.element_size() for x in {results}))
""")
    return peak - int(output.split()[0])
