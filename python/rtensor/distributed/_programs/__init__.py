"""Small programs that help to start ranks. They are run by their paths, and import nothing of rtensor."""

import sys
from pathlib import Path


def command(name: str, *arguments: object) -> list[str]:
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(f"{name}.py")), *map(str, arguments)]
