"""Each workload on one core, with eight threads over its time with one, as in a busy container. Linux only."""

import os
import timeit

from compare import builders
from workloads import WORKLOADS

import rtensor


def seconds(timer: timeit.Timer, threads: int, calls: int) -> float:
    rtensor.set_num_threads(threads)
    return timer.timeit(calls) / calls


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for group, name, inputs, statement, _ in WORKLOADS:
        exec(inputs, scope := builders("rtensor", 1))
        timer = timeit.Timer(statement, globals=scope)
        # Long enough for the scheduler to take turns among the threads.
        calls = max(1, int(0.02 / min(timer.repeat(2, 1))))
        rounds = [[seconds(timer, threads, calls) for threads in (1, 8)] for _ in range(3)]
        alone, crowded = map(min, zip(*rounds, strict=True))
        print(f"{group + ': ' + name:40}{alone * 1e6:12.2f}{crowded * 1e6:12.2f} µs{crowded / alone:6.2f}", flush=True)


if __name__ == "__main__":
    main()
