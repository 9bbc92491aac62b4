"""Runs one rank of `torchrun`: its own host's command, with the variables that scripts read."""

import json
import os
import runpy
import signal
import subprocess
from pathlib import Path


def fail(cause: str) -> None:
    os.write(2, f"torchrun: rank {os.environ['RANK']} {cause}\n".encode())
    # Of a rank that has not joined, MPICH's launcher notices only a death by a signal.
    signal.raise_signal(signal.SIGKILL)


if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).parents[1] / "_launcher.py"))
    # Every rank has the same role.
    os.environ.update(ROLE_RANK=os.environ["RANK"], ROLE_WORLD_SIZE=os.environ["WORLD_SIZE"])
    folder, command = json.loads(os.environ.pop("RTENSOR_RANK_COMMAND"))
    try:
        process = subprocess.Popen(command, cwd=folder, close_fds=False)
    except OSError as error:
        fail(f"expected a program to run, got: {error}")
    # The launcher signals the rank too, which decides how to end.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    if status := process.wait():
        fail(f"ended with status {status}")
