"""Runs one rank of `torchrun`: its own host's command, with the variables that scripts read."""

import json
import os
import runpy
import signal
import subprocess
from pathlib import Path

if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).parents[1] / "_launcher.py"))
    folder, command = json.loads(os.environ.pop("RTENSOR_RANK_COMMAND"))
    process = subprocess.Popen(command, cwd=folder, close_fds=False)
    # The launcher signals the rank too, which decides how to end.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    if status := process.wait():
        os.write(2, f"torchrun: rank {os.environ['RANK']} ended with status {status}\n".encode())
        # Of a rank that has not joined, MPICH's launcher notices only a death by a signal.
        signal.raise_signal(signal.SIGKILL)
