"""The time and peak memory of a fresh process that runs each pretrained example on the drop-in. Linux only."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


def measure(python: str, name: str, arguments: list[str]) -> tuple[float, float]:
    start = time.perf_counter()
    process = subprocess.Popen([python, EXAMPLES / f"{name}.py", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{python} failed on {name}")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has PyTorch and what the examples need")
    pythons = {"rtensor": sys.executable, "torch": parser.parse_args().peers}
    with tempfile.TemporaryDirectory() as folder:
        Image.radial_gradient("L").save(image := str(Path(folder, "image.png")))
        programs = {"generate_text": [], "search_sentences": [], "classify_image": [image]}
        for name, arguments in programs.items():
            for library, python in pythons.items():
                seconds, megabytes = min(measure(python, name, arguments) for _ in range(3))
                print(f"{name:18}{library:9}{seconds:6.2f} s{megabytes:6.0f} MB")


if __name__ == "__main__":
    main()
