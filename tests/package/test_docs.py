"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from processes import python

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


# `test_th.py` runs the page that needs a C compiler.
WITH_EXAMPLES = [page for page, text in PAGES.items() if "```python" in text and page.name != "th.md"]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path):
    code = "".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL))
    process = python(f"import os; os.chdir({str(tmp_path)!r})\n{code}")
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_paths_and_targets_exist(page):
    text, makefile = PAGES[page], (ROOT / "Makefile").read_text()
    for name, section in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        assert (target := (page.parent / name).resolve() if name else page).exists()
        assert not section or f"# {section.replace('-', ' ')}\n" in PAGES[target].lower()
    assert [
        p for p in re.findall(r"`((?:tests|benches|crates|examples|scripts)/[\w./]+)", text) if not (ROOT / p).exists()
    ] == []
    assert [
        goal for goal in re.findall(r"(?:`|^)make ([\w-]+)", text, re.MULTILINE) if f"\n{goal}:" not in makefile
    ] == []
