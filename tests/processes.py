"""Running code in a fresh interpreter."""

import os
import subprocess
import sys
from pathlib import Path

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
