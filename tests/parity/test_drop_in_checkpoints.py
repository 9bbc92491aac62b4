"""What PyTorch, the drop-in or rtensor alone writes, the others read. Each runs in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PACKAGES = {"pytorch": "torch", "drop-in": "torch", "alone": "rtensor"}
# PyTorch cannot read its own plain pickles of the newer dtypes. The others are in a form of rtensor's own.
NOT_IN_PYTORCH = {"pytorch.dtypes.pickle", "drop-in.storage.pickle", "alone.own_reducer.pt"}


def run(action, name, folder):
    paths = [str(HERE.parents[1] / "drop-in")] * (name == "drop-in") + sys.path
    command = [sys.executable, HERE / "checkpoint_cases.py", action, PACKAGES[name], name, folder]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, timeout=300).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for name in PACKAGES:
        run("write", name, folder)
    return folder


def can_read(reader, file):
    """A plain pickle imports the package that it names."""
    writer, _, kind = file.split(".")
    has_package = kind == "pt" or reader == "drop-in" or PACKAGES[reader] == PACKAGES[writer]
    return has_package and not (reader == "pytorch" and file in NOT_IN_PYTORCH)


@pytest.mark.parametrize("reader", PACKAGES)
def test_every_file_opens(reader, folder):
    faults = {file: fault for file, fault in json.loads(run("read", reader, folder)).items() if can_read(reader, file)}
    assert {file.partition(".")[0] for file in faults} == set(PACKAGES)
    assert {file: fault for file, fault in faults.items() if fault} == {}
