"""Fails unless the emulator's log of compiled kernels has every template and every operator's expression."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def templates() -> set[str]:
    headers = "".join(path.read_text() for path in (ROOT / "crates/cuda/kernels").glob("*.cuh"))
    structs = re.findall(r"struct (\w+) \{\n(.*?)\n\};", headers, re.S)
    return {f"KERNEL({name}," for name, body in structs if "void run() const" in body}


def expressions() -> set[str]:
    sources = "".join(path.read_text() for path in (ROOT / "crates/core/src").rglob("*.rs"))
    declarations = "".join(re.findall(r"^pointwise! \{\n.*?^\}", sources, re.S | re.M))
    return {f"#define EXPRESSION {code}\n" for code in re.findall(r'\]\s+"([^"]+)"', declarations)}


def main() -> None:
    log = Path(sys.argv[1]).read_text()
    wanted = templates(), expressions()
    missing = sorted(text for group in wanted for text in group if text not in log)
    if missing or not all(wanted):
        sys.exit(f"no test compiled and ran these: {missing}")
    print(f"{len(wanted[0])} templates and {len(wanted[1])} expressions were compiled and run")


if __name__ == "__main__":
    main()
