"""Libraries' scripts reach the loss of one process on two ranks, of one host or of two."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.distributed.is_available(), reason="it needs mpi4py")
TORCHRUN = Path(sys.executable).with_name("torchrun")


def outcome(folder, *commands):
    """The number of ranks and the loss that the first command prints."""
    with contextlib.ExitStack() as stack:
        others = [stack.enter_context(subprocess.Popen(command, cwd=folder)) for command in commands[1:]]
        job = subprocess.run(commands[0], cwd=folder, capture_output=True, text=True, timeout=300)
    assert not job.returncode and not any(other.returncode for other in others), job.stderr
    return tuple(map(float, re.search(r"(\d+) ranks, final loss (\S+)", job.stdout).groups()))


@pytest.fixture(scope="module", params=["trainer.py", "fit.py", "by_hand.py"])
def script(request):
    return Path(__file__).with_name("ranks") / request.param


@pytest.fixture(scope="module")
def loss_alone(script, tmp_path_factory):
    return pytest.approx(outcome(tmp_path_factory.mktemp("alone"), [sys.executable, script])[1], rel=1e-3)


@pytest.fixture
def hosts():
    """For two network namespaces that a cable joins, the start of a command that runs in each."""
    names = [f"rt{os.getpid()}{end}" for end in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("it needs iproute2, and the right to make network namespaces")
    steps = [f"netns add {names[1]}", f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}"]
    for number, name in enumerate(names, 1):
        steps += [f"-n {name} address add 10.77.0.{number}/24 dev cable"]
        steps += [f"-n {name} link set {link} up" for link in ("cable", "lo")]
    try:
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def test_one_host(script, loss_alone, tmp_path):
    assert outcome(tmp_path, [TORCHRUN, "--nproc_per_node=2", script]) == (2, loss_alone)


def test_two_hosts(script, loss_alone, hosts, tmp_path, monkeypatch):
    # Otherwise MPI finds that the two share memory.
    monkeypatch.setenv("UCX_TLS", "tcp,self"), monkeypatch.setenv("FI_PROVIDER", "tcp")
    torchrun = [TORCHRUN, "--nnodes=2", "--master_addr=10.77.0.1"]
    commands = [[*host, *torchrun, f"--node_rank={node}", script] for node, host in enumerate(hosts)]
    assert outcome(tmp_path, *commands) == (2, loss_alone)
    received = subprocess.check_output([*hosts[1], "cat", "/sys/class/net/cable/statistics/rx_packets"])
    assert int(received) > 150
