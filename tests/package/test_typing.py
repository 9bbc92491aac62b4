"""The stubs accept typical code, and catch mistakes."""

from pathlib import Path

import pytest
from mypy import api

from processes import output_of

ROOT = Path(__file__).parents[2]
MISTAKES = ["torch.ones(2).sine()", "count: int = torch.ones(2).sum()", "torch.nn.Linear('2', 3)", "torch.cat(1)"]


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


def test_a_typical_program_passes_and_runs():
    report, errors, status = api.run(["tests/package/typed_program.py"])
    assert status == 0, report + errors
    assert output_of("import package.typed_program") == "3 3"


def test_mistakes_are_caught(tmp_path):
    (program := tmp_path / "mistaken.py").write_text("\n".join(["import rtensor as torch", *MISTAKES]))
    report, _, _ = api.run([str(program)])
    assert [f"mistaken.py:{line}: error" in report for line in range(1, len(MISTAKES) + 2)] == [False] + [True] * 4
