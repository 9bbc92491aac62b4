"""The sweep finds its rows from the samples alone. What they take is not judged here."""

import json
import subprocess
import sys
from pathlib import Path

SWEEP = Path(__file__).parents[2] / "benches" / "sweep.py"


def test_an_operator_is_timed_at_each_size_layout_and_pass_in_two_dtypes(tmp_path):
    saved = tmp_path / "rows.jsonl"
    command = [sys.executable, SWEEP, "-k", "^sigmoid$", "--save", saved]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rows = [json.loads(line) for line in saved.read_text().splitlines()]
    plans = [row["plan"] | {"size": row["size"]} for row in rows]
    kinds = {(plan["size"], plan["layout"], plan["backward"]) for plan in plans if plan["dtype"] == "float32"}
    assert len(kinds) == 8
    assert len({plan["dtype"] for plan in plans}) == 2
    assert all(row["ours"] > 0 and row["theirs"] > 0 and not row["differs"] for row in rows)
    assert all(row["bytes"] > 12_000_000 for row in rows if row["size"] == "large")
    assert report.splitlines()[-1].split()[:2] == ["all", str(len(rows))]
