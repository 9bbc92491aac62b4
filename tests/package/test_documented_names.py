"""Every name of the listings that rtensor promises is there."""

import tomllib
from importlib import import_module
from pathlib import Path

import pytest

LISTED = tomllib.loads(Path(__file__).with_name("documented_names.toml").read_text())


def test_the_list_is_whole():
    assert sum(len(set(names.split())) for names in LISTED.values()) == 910


@pytest.mark.parametrize("module", LISTED)
def test_every_name_can_be_called(module):
    offered = import_module(module)
    assert [name for name in LISTED[module].split() if not callable(getattr(offered, name, None))] == []
