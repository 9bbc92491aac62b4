"""The operators, the table, the samples and the tests follow one list of families."""

from pathlib import Path

import pytest

from table import NAMES, ROUTES, home

TESTS = Path(__file__).parents[1]
CORE = TESTS.parent / "crates/core/src"
TOPICS = {home(name) for name in NAMES}
FAMILIES = {family for family, _ in TOPICS}


def folders(path, suffix):
    return {file.parent.name for file in path.glob(f"*/*{suffix}")}


def test_the_families_are_the_same_everywhere():
    assert folders(CORE / "registry/table", ".rs") == FAMILIES
    assert folders(TESTS / "samples", ".py") == FAMILIES
    # Other layouts are composed of the dense operators, so theirs are a layer of their own.
    assert folders(CORE / "ops", ".rs") == FAMILIES - {"layouts"}
    assert folders(TESTS, ".py") >= FAMILIES


def test_the_rows_of_a_name_share_a_file():
    """So their order, which breaks ties, can be read there."""
    topics = {name: {(route.overload.family, route.overload.topic) for route in ROUTES[name]} for name in NAMES}
    assert {name: found for name, found in topics.items() if len(found) > 1} == {}


# The rows of these topics say all there is, and call no function of their own.
@pytest.mark.parametrize(
    ("family", "topic"), sorted(TOPICS - {("shape", "properties"), ("shape", "view_copy"), ("pointwise", "probe")})
)
def test_a_topic_has_its_functions_under_the_same_name(family, topic):
    module = CORE / ("" if family == "layouts" else "ops") / family / topic
    assert module.is_dir() or module.with_suffix(".rs").is_file()
