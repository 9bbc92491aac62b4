"""Kills a rank that is waiting inside MPI's start for another of its host that has ended. It needs Linux."""

import os
import select
import signal
import sys
from pathlib import Path

_POLL_SECONDS = 0.5


def living_children(parent: int) -> int:
    count = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, own_parent = path.read_bytes().rpartition(b")")[2].split()[:2]
        except (OSError, ValueError):
            continue
        count += int(own_parent) == parent and state != b"Z"
    return count


if __name__ == "__main__":
    rank, launcher, expected = map(int, sys.argv[1:])
    counts = [expected]
    # Twice running, since the launcher may still have been starting them.
    while not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        counts = [counts[-1], living_children(launcher)]
        if 0 < max(counts) < expected:
            print("init_process_group: expected every rank to call it, but one has exited", file=sys.stderr, flush=True)
            os.kill(rank, signal.SIGKILL)
            break
