#!/usr/bin/env python3
"""Times rtensor beside PyTorch and NumPy in one run, and prints rtensor's time over the faster peer's.

Each library runs in its own process with its default threads. The idle ones are suspended, so that
their spinning pools take no core. A workload whose result differs from PyTorch's counts as failed.
"""

import argparse
import importlib
import itertools
import json
import os
import re
import select
import signal
import statistics
import subprocess
import sys
import timeit
import warnings

import numpy as np
from workloads import WORKLOADS

ROUNDS, SLICE_SECONDS, ANSWER_SECONDS = 7, 0.02, 120


def builders(library, scale):
    rng = np.random.default_rng(0)
    torch = None if library == "numpy" else importlib.import_module(library)
    wrap = torch.tensor if torch else np.asarray
    if torch:
        torch.manual_seed(0)

    def f(*shape, dtype="float32"):
        return wrap((rng.random(shape) + 0.1).astype(dtype))

    def spd(n, *batch):
        root = rng.standard_normal((*batch, n, n))
        return wrap(root @ root.swapaxes(-1, -2) / n + np.eye(n))

    def fixed(module):
        for parameter in module.parameters():
            parameter.detach().copy_((f(*parameter.shape) - 0.6) / 4)
        return module.requires_grad_(False)

    def trainer(*widths):
        layers = [part for a, b in itertools.pairwise(widths) for part in (torch.nn.Linear(a, b), torch.nn.ReLU())]
        return stepper(torch.nn.Sequential(*layers[:-1]))

    def stepper(net):
        net = fixed(net).requires_grad_()
        optimizer = torch.optim.Adam(net.parameters(), lr=1e-6)

        def step(x, labels):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(net(x), labels)
            loss.backward()
            optimizer.step()
            return loss

        return step

    return dict(
        torch=torch,
        F=getattr(getattr(torch, "nn", None), "functional", None),
        np=np,
        rng=rng,
        f=f,
        spd=spd,
        fixed=fixed,
        trainer=trainer,
        stepper=stepper,
        s=lambda n: round(n * scale),
        i=lambda high, *shape: wrap(rng.integers(0, high, shape)),
        b=lambda *shape: wrap(rng.random(shape) < 0.5),
    )


def fingerprint(result, statement):
    """The layout, and magnitudes (a factor's signs are free): their mean, then a spread of samples."""
    sizes = result.detach().reshape(-1).abs().double()
    layout = [list(result.shape), "contiguous" not in statement or result.is_contiguous()]
    return [layout, [sizes.mean().item(), *sizes[:: len(sizes) // 200 | 1].tolist()]]


def agree(ours, theirs):
    mean = theirs[1][0]
    return ours[0] == theirs[0] and all(
        abs(a - b) <= 1e-2 * b + 1e-3 * mean for a, b in zip(ours[1], theirs[1], strict=True)
    )


def serve(library, scale):
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        request = json.loads(line)
        try:
            if request:
                scope = builders(library, scale)
                exec(request["inputs"], scope)
                result = eval(request["statement"], scope)
                timer = timeit.Timer(request["statement"], globals=scope)
                calls = max(1, int(SLICE_SECONDS / 5 / min(timer.repeat(2, 1))))
                answer = None if library == "numpy" else fingerprint(result, request["statement"])
            else:
                answer = min(timer.repeat(5, calls)) / calls
        except BaseException as error:
            answer = f"{type(error).__name__}: {error}"[:80]
        print(json.dumps(answer), flush=True)


class Worker:
    def __init__(self, *command):
        self.command = command
        self.start()

    def start(self):
        env = {key: value for key, value in os.environ.items() if key != "OPENBLAS_CORETYPE"}
        self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)

    def ask(self, **request):
        """The worker's answer; a string is a fault."""
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        ready, _, _ = select.select([self.process.stdout], [], [], ANSWER_SECONDS)
        line = self.process.stdout.readline() if ready else ""
        if not line:
            self.process.kill()
            self.start()
            return "crashed" if ready else "hung"
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)


def measure(workers, inputs, statement, numpy_statement):
    """Best seconds a call for each library, and rtensor's fault if it has one."""
    statements = {"torch": statement, "rtensor": statement, "numpy": numpy_statement}
    checks = {name: workers[name].ask(inputs=inputs, statement=text) for name, text in statements.items() if text}
    if isinstance(checks["torch"], str) or isinstance(checks.get("numpy"), str):
        sys.exit(f"a peer cannot run `{statement}`: {checks}"[:500])
    if isinstance(checks["rtensor"], str):
        return {}, checks["rtensor"]
    if not agree(checks["rtensor"], checks["torch"]):
        return {}, "the result differs from PyTorch's"
    rounds = [{name: workers[name].ask() for name in checks} for _ in range(ROUNDS)]
    if faults := [answer for times in rounds for answer in times.values() if isinstance(answer, str)]:
        return {}, faults[0]
    return {name: min(times[name] for times in rounds) for name in checks}, None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help="default: all")
    parser.add_argument("-k", metavar="REGEX", default="", help="only workloads whose name matches")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has torch and numpy")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes")
    parser.add_argument("--geomean", type=float, default=float("inf"), help="fail above this geometric mean")
    parser.add_argument("--worst", type=float, default=float("inf"), help="fail if any ratio is above this")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve, options.scale)

    if unknown := set(options.groups) - {group for group, *_ in WORKLOADS}:
        parser.error(f"no such group: {', '.join(unknown)}")
    pythons = {"rtensor": sys.executable, "torch": options.peers, "numpy": options.peers}
    scale = f"--scale={options.scale}"
    workers = {name: Worker(python, __file__, "--serve", name, scale) for name, python in pythons.items()}
    ratios, faults = {}, 0
    print(f"{'microseconds':40}{'rtensor':>11}{'torch':>11}{'numpy':>11}  ratio")
    try:
        for group, name, *program in WORKLOADS:
            if group in (options.groups or [group]) and re.search(options.k, name):
                times, fault = measure(workers, *program)
                cells = "".join(f"{times[lib] * 1e6:11.2f}" if lib in times else f"{'-':>11}" for lib in pythons)
                faults += bool(fault)
                if not fault:
                    ratios[group, name] = times.pop("rtensor") / min(times.values())
                print(f"{group + ': ' + name:40}{cells}  {fault or format(ratios[group, name], '.2f')}", flush=True)
    finally:
        for worker in workers.values():
            worker.process.kill()
    if not ratios:
        sys.exit("rtensor ran no workload")
    for group in dict.fromkeys(group for group, _ in ratios):
        print(f"{group}: {statistics.geometric_mean(r for (g, _), r in ratios.items() if g == group):.2f}")
    mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.get)
    print(f"geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({': '.join(worst)}), {faults} failed")
    return 0 if not faults and mean <= options.geomean and ratios[worst] <= options.worst else 1


if __name__ == "__main__":
    sys.exit(main())
