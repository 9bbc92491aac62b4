"""Prints the families of operators whose functions, rows, samples or tests differ from the last commit."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDER = re.compile(r"(?:crates/core/src/(?:ops/|registry/table/)?|tests/(?:samples/)?)(\w+)/")


def main() -> None:
    families = {path.parent.name for path in ROOT.glob("tests/samples/*/__init__.py")}
    changes = subprocess.check_output(["git", "status", "--porcelain", "--untracked-files=all"], cwd=ROOT, text=True)
    print(*sorted(families.intersection(FOLDER.findall(changes))))


if __name__ == "__main__":
    main()
