"""Runs libraries' quick starts on the drop-in and on PyTorch, and compares the JSON that each prints last."""

import argparse
import json
import math
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "tests" / "drop_in" / "quick_starts"


def results(python: str, script: Path) -> object:
    # -P, since a script has the name of the library that it imports.
    command = [*shlex.split(python), "-P", str(script)]
    return json.loads(subprocess.check_output(command, text=True, timeout=900).rstrip().rpartition("\n")[2])


def differences(ours: object, theirs: object, tolerance: float, path: str = "") -> Iterator[str]:
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        for key in ours:
            yield from differences(ours[key], theirs[key], tolerance, f"{path}[{key!r}]")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, tolerance, f"{path}[{index}]")
    elif isinstance(ours, float) and isinstance(theirs, float):
        if not math.isclose(ours, theirs, rel_tol=tolerance, abs_tol=tolerance / 10):
            yield f"{path} is {ours}, and {theirs} on PyTorch"
    elif ours != theirs:
        yield f"{path} is {ours!r}, and {theirs!r} on PyTorch"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drop_in", help="the command for a Python that has the drop-in")
    parser.add_argument("pytorch", help="the command for a Python that has PyTorch")
    parser.add_argument("libraries", nargs="*", help="the scripts to run, without .py (default: all)")
    parser.add_argument("--tolerance", type=float, default=1e-3, help="relative; a tenth of it is the absolute one")
    options = parser.parse_args()

    libraries = options.libraries or sorted(script.stem for script in FOLDER.glob("*.py"))
    agreeing = 0
    for library in libraries:
        try:
            ours, theirs = (results(python, FOLDER / f"{library}.py") for python in (options.drop_in, options.pytorch))
            faults = list(differences(ours, theirs, options.tolerance))
        except (subprocess.SubprocessError, json.JSONDecodeError) as error:
            faults = [str(error)]
        agreeing += not faults
        print(f"{library}: {'FAILED' if faults else 'agrees'}", *faults[:10], sep="\n  ", flush=True)
    print(f"{agreeing} of {len(libraries)} agree")
    sys.exit(agreeing < len(libraries))


if __name__ == "__main__":
    main()
