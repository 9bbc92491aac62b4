"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from processes import python

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}


# `test_th.py` runs the page that needs a C compiler, and `tests/drop_in` the one that needs a `torch`.
ELSEWHERE = ("th.md", "drop-in.md")
WITH_EXAMPLES = [page for page, text in PAGES.items() if "```python" in text and page.name not in ELSEWHERE]


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL))


def run(code, folder):
    return python(f"import os; os.chdir({str(folder)!r})\n{code}")


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path):
    process = run(blocks(page, "python"), tmp_path)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("name", ["tutorial.md", "compile.md"])
def test_a_page_prints_what_it_shows(name, tmp_path):
    page = ROOT / "docs" / name
    process = run(blocks(page, "python"), tmp_path)
    assert (process.stdout, process.stderr) == (blocks(page, "text"), "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_paths_and_targets_exist(page):
    text = PAGES[page]
    targets = " ".join(re.findall(r"^([\w -]+):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE)).split()
    for name, section in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        assert (target := (page.parent / name).resolve() if name else page).exists()
        assert not section or f"# {section.replace('-', ' ')}\n" in PAGES[target].lower().replace("-", " ")
    assert [
        p for p in re.findall(r"`((?:tests|benches|crates|examples|scripts)/[\w./]+)", text) if not (ROOT / p).exists()
    ] == []
    assert [goal for goal in re.findall(r"(?:`|^)make ([\w-]+)", text, re.MULTILINE) if goal not in targets] == []


def test_the_table_of_libraries_has_the_pinned_versions():
    libraries = (ROOT / "tests/drop_in/requirements.txt").read_text().partition("\n\n")[0]
    listed = re.findall(r"^\| ([\w-]+) \| (\d[\w.]*) \|", PAGES[ROOT / "docs/ecosystem.md"], re.MULTILINE)
    assert listed == re.findall(r"^(.+)==(.+)", libraries, re.MULTILINE) != []


def reference_with(source, folder):
    """Generates the pages, after giving the package one more module."""
    (folder / "extra.py").write_text(source)
    return python(f"""if True:
        import pathlib, sys, rtensor
        sys.path.append({str(ROOT / "scripts")!r})
        rtensor.__path__.append({str(folder)!r})
        import namespace_reference
        print(namespace_reference.pages()[pathlib.Path("docs/api/extra.md")])""")


def test_the_reference_finds_a_new_namespace(tmp_path):
    process = reference_with('"New."\nfrom os import getcwd\ndef twice(x: int, *, n=2): "Doubles."', tmp_path)
    assert process.stdout.partition("## Functions")[2].strip() == "- `twice(x, *, n=2)`: Doubles.", process.stderr


def test_the_reference_refuses_names_without_docstrings(tmp_path):
    process = reference_with('def twice(x): pass\nclass Pair:\n "Two."\n def swap(self): pass', tmp_path)
    assert process.returncode != 0
    assert process.stderr.split()[-3:] == ["rtensor.extra.Pair.swap", "rtensor.extra.twice", "rtensor.extra"]
