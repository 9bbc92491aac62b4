"""The structure of a tree as JSON."""

import json
from collections import OrderedDict, deque

import pytest

from rtensor.utils import _pytree as pytree


class Tagged:
    def __init__(self, value, tags):
        self.value, self.tags = value, tags


def register(**options):
    pytree.register_pytree_node(
        Tagged, lambda node: ([node.value], node.tags), lambda values, tags: Tagged(*values, tags), **options
    )


def test_builtin_containers_come_back():
    spec = pytree.tree_structure({"a": (1, [2]), 3: OrderedDict(b=deque([4], 2))})
    assert pytree.treespec_loads(pytree.treespec_dumps(spec)) == spec
    leaf = {"type": None, "context": None, "children_spec": []}
    expected = [1, {"type": "builtins.dict", "context": '["a"]', "children_spec": [leaf]}]
    assert json.loads(pytree.treespec_dumps(pytree.tree_structure({"a": 1}))) == expected


def test_another_container_needs_its_name_and_conversions():
    with pytest.raises(ValueError, match="got only one"):
        register(to_dumpable_context=sorted)
    register(serialized_type_name="tagged", to_dumpable_context=sorted, from_dumpable_context=set)
    try:
        with pytest.raises(ValueError, match="already registered as pytree node"):
            register()
        spec = pytree.tree_structure(Tagged(1, {"x", "y"}))
        text = pytree.treespec_dumps(spec)
        assert pytree.treespec_loads(text) == spec
    finally:
        pytree._deregister_pytree_node(Tagged)
    with pytest.raises(NotImplementedError, match="serialized_type_name"):
        pytree.treespec_dumps(spec)
    with pytest.raises(NotImplementedError, match="'tagged'"):
        pytree.treespec_loads(text)
