"""Writes the table that `rtensor.quasirandom` reads, from SciPy's copy of Joe and Kuo's direction numbers."""

from importlib.resources import files
from pathlib import Path

import numpy as np

TARGET = Path(__file__).parents[1] / "python" / "rtensor" / "quasirandom" / "directions.bin"


def main() -> None:
    with (files("scipy.stats") / "_sobol_direction_numbers.npz").open("rb") as file:
        table = dict(np.load(file))
    records = []
    for polynomial, numbers in zip(table["poly"].tolist(), table["vinit"].tolist(), strict=True):
        # 19 bits of the polynomial, then k bits of the k-th number, from the lowest bit up.
        record = polynomial + sum(number << (19 + k * (k + 1) // 2) for k, number in enumerate(numbers))
        records.append(record.to_bytes(24, "little"))
    TARGET.write_bytes(b"".join(records))


if __name__ == "__main__":
    main()
