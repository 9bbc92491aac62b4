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


def peak_bytes(code):
    """The most resident memory of a fresh interpreter that runs `code`. `getrusage` would count this one's too."""
    if not Path("/proc/self/status").exists():
        pytest.skip("it needs Linux")
    status = output_of(f"{code}\nprint(open('/proc/self/status').read())")
    return int(status.split("VmHWM:")[1].split()[0]) * 1024
