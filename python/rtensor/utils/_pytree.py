"""Nested containers as trees: taking out their leaves, and putting others in."""

from __future__ import annotations

import dataclasses
import json
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any, NamedTuple, TypeAlias

from rtensor._size import Size

PyTree: TypeAlias = Any
Context: TypeAlias = Any
KeyPath: TypeAlias = tuple[Any, ...]
FlattenFunc: TypeAlias = Callable[[Any], tuple[list[Any], Context]]
UnflattenFunc: TypeAlias = Callable[[Iterable[Any], Context], Any]
FlattenWithKeysFunc: TypeAlias = Callable[[Any], tuple[list[tuple[Any, Any]], Context]]
_IsLeaf: TypeAlias = Callable[[Any], bool] | None
_Function: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class SequenceKey:
    """A step of a path: to an item, by position."""

    idx: int

    def get(self, sequence: Sequence[Any]) -> Any:
        return sequence[self.idx]

    def __str__(self) -> str:
        return f"[{self.idx!r}]"


@dataclass(frozen=True)
class MappingKey:
    """A step of a path: to a value, by key."""

    key: Hashable

    def get(self, mapping: Mapping[Any, Any]) -> Any:
        return mapping[self.key]

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclass(frozen=True)
class GetAttrKey:
    """A step of a path: to an attribute."""

    name: str

    def get(self, obj: object) -> Any:
        return getattr(obj, self.name)

    def __str__(self) -> str:
        return f".{self.name}"


class NodeDef(NamedTuple):
    """How one class of container is taken apart and rebuilt."""

    type: Any
    flatten_fn: FlattenFunc
    unflatten_fn: UnflattenFunc
    flatten_with_keys_fn: FlattenWithKeysFunc | None


class _TextForm(NamedTuple):
    """How one class of container is written as JSON."""

    name: str
    dump_context: _Function = json.dumps
    load_context: _Function = json.loads


SUPPORTED_NODES: dict[Any, NodeDef] = {}
_TEXT_FORMS = {cls: _TextForm(f"{cls.__module__}.{cls.__name__}") for cls in (tuple, list, deque, dict, OrderedDict)}


def register_pytree_node(
    cls: Any,
    flatten_fn: FlattenFunc,
    unflatten_fn: UnflattenFunc,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: _Function | None = None,
    from_dumpable_context: _Function | None = None,
    flatten_with_keys_fn: FlattenWithKeysFunc | None = None,
) -> None:
    """Make exactly `cls` a container. `flatten_fn` gives its children and a context, which `unflatten_fn` takes.

    `treespec_dumps` needs the serialized name, and also the two conversions if the context is not plain JSON data.
    """
    if cls in SUPPORTED_NODES:
        # Libraries that may register a class twice look for the last five words.
        raise ValueError(f"register_pytree_node: expected a new class, got {cls}, already registered as pytree node")
    if (to_dumpable_context is None) != (from_dumpable_context is None):
        raise ValueError("register_pytree_node: expected to_dumpable_context with from_dumpable_context, got only one")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)
    if serialized_type_name is not None:
        conversions = to_dumpable_context or json.dumps, from_dumpable_context or json.loads
        _TEXT_FORMS[cls] = _TextForm(serialized_type_name, *conversions)


_register_pytree_node = register_pytree_node


def _deregister_pytree_node(cls: Any) -> None:
    del SUPPORTED_NODES[cls]
    _TEXT_FORMS.pop(cls, None)


def _register(
    cls: Any, context: _Function, unflatten: UnflattenFunc, keys: _Function, children: _Function = list
) -> None:
    register_pytree_node(
        cls,
        lambda node: (children(node), context(node)),
        unflatten,
        flatten_with_keys_fn=lambda node: (list(zip(keys(node), children(node), strict=True)), context(node)),
    )


def register_dataclass(cls: Any) -> None:
    """Make a dataclass a container of the fields that its constructor takes."""
    names = [field.name for field in dataclasses.fields(cls) if field.init]
    _register(
        cls,
        lambda _: None,
        lambda values, _: cls(**dict(zip(names, values, strict=True))),
        lambda _: map(GetAttrKey, names),
        lambda node: [getattr(node, name) for name in names],
    )


def _positions(node: Sequence[Any]) -> Iterable[SequenceKey]:
    return map(SequenceKey, range(len(node)))


def _register_mapping(cls: type, context: _Function, unflatten: UnflattenFunc) -> None:
    _register(cls, context, unflatten, lambda node: map(MappingKey, node), lambda node: list(node.values()))


_register(tuple, lambda _: None, lambda values, _: tuple(values), _positions)
_register(list, lambda _: None, lambda values, _: list(values), _positions)
_register(Size, lambda _: None, lambda values, _: Size(values), _positions)
_register(deque, lambda node: node.maxlen, deque, _positions)
_register(namedtuple, type, lambda values, cls: cls(*values), lambda node: map(GetAttrKey, node._fields))
_register_mapping(dict, list, lambda values, keys: dict(zip(keys, values, strict=True)))
_register_mapping(OrderedDict, list, lambda values, keys: OrderedDict(zip(keys, values, strict=True)))
_register_mapping(
    defaultdict,
    lambda node: [node.default_factory, list(node)],
    lambda values, context: defaultdict(context[0], zip(context[1], values, strict=True)),
)


_dict_flatten, _dict_unflatten, _dict_flatten_with_keys = SUPPORTED_NODES[dict][1:4]
_list_flatten, _list_unflatten, _list_flatten_with_keys = SUPPORTED_NODES[list][1:4]


def is_namedtuple_class(cls: type) -> bool:
    """Whether it is a tuple with named fields."""
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields") and hasattr(cls, "_make")


def is_namedtuple_instance(obj: object) -> bool:
    """Whether its class is a tuple with named fields."""
    return is_namedtuple_class(type(obj))


def is_structseq_instance(obj: object) -> bool:
    """Whether it is a named tuple that is built from one sequence, as an operator's results are."""
    is_result = type(obj).__module__ in ("rtensor.return_types", "torch.return_types")
    return isinstance(obj, tuple) and (is_result or hasattr(obj, "n_sequence_fields"))


def is_namedtuple(obj: object) -> bool:
    """Whether it is a named tuple, or the class of one."""
    return is_namedtuple_class(obj if isinstance(obj, type) else type(obj))


_is_namedtuple_instance = is_namedtuple_instance


def _get_node_type(tree: PyTree) -> Any:
    return namedtuple if type(tree) not in SUPPORTED_NODES and is_namedtuple_instance(tree) else type(tree)


def tree_is_leaf(tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether it is no registered container, or `is_leaf` says to stop at it."""
    return bool(is_leaf and is_leaf(tree)) or _get_node_type(tree) not in SUPPORTED_NODES


_is_leaf = tree_is_leaf


class TreeSpec:
    """A tree without its leaves: the container's `type`, its `context`, and a `TreeSpec` for each child."""

    def __init__(self, type: Any, context: Context, children_specs: Iterable[TreeSpec]) -> None:
        self.type, self.context, self.children_specs = type, context, list(children_specs)
        self.num_children = len(self.children_specs)
        self.num_nodes: int = 1 + sum(child.num_nodes for child in self.children_specs)
        self.num_leaves: int = 1 if type is None else sum(child.num_leaves for child in self.children_specs)

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        return self.children_specs[index]

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree with these leaves."""
        if len(leaves := list(leaves)) != self.num_leaves:
            raise ValueError(f"tree_unflatten: expected {self.num_leaves} leaves for {self}, got {len(leaves)}")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None:
            return next(leaves)
        children = [child._build(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """What `tree` has where this has leaves. Dicts are matched by key."""
        if self.type is None:
            return [tree]
        kind, mappings = _get_node_type(tree), (dict, OrderedDict, defaultdict)
        if self.type in mappings and kind in mappings:
            keys = self.context[1] if self.type is defaultdict else self.context
            fits, children = set(keys) == tree.keys(), [tree.get(key) for key in keys]
        elif fits := kind is self.type:
            children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
            fits = len(children) == self.num_children and (kind is deque or context == self.context)
        if not fits:
            raise ValueError(f"flatten_up_to: expected a tree like {self}, got one like {tree_structure(tree)}")
        pairs = zip(self.children_specs, children, strict=True)
        return [part for spec, child in pairs for part in spec.flatten_up_to(child)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))

    def __repr__(self) -> str:
        return "*" if self.type is None else f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"


class LeafSpec(TreeSpec):
    """The structure of a single leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, ())


PyTreeSpec = TreeSpec
_LEAF = LeafSpec()


def treespec_leaf() -> LeafSpec:
    """The structure of a single leaf."""
    return _LEAF


def _dumped(spec: TreeSpec) -> dict[str, Any]:
    if spec.is_leaf():
        return {"type": None, "context": None, "children_spec": []}
    if (form := _TEXT_FORMS.get(spec.type)) is None:
        raise NotImplementedError(f"treespec_dumps: expected containers with a serialized_type_name, got {spec.type}")
    children = [_dumped(child) for child in spec.children_specs]
    return {"type": form.name, "context": form.dump_context(spec.context), "children_spec": children}


def _loaded(node: dict[str, Any]) -> TreeSpec:
    if node["type"] is None:
        return _LEAF
    for cls, form in _TEXT_FORMS.items():
        if form.name == node["type"]:
            return TreeSpec(cls, form.load_context(node["context"]), map(_loaded, node["children_spec"]))
    raise NotImplementedError(f"treespec_loads: expected the name of a registered container, got {node['type']!r}")


def treespec_dumps(treespec: TreeSpec, protocol: int | None = None) -> str:
    """The structure as JSON."""
    if protocol not in (None, 1):
        raise ValueError(f"treespec_dumps: expected protocol 1, got {protocol}")
    return json.dumps([1, _dumped(treespec)])


def treespec_loads(serialized: str) -> TreeSpec:
    """The inverse of `treespec_dumps`."""
    protocol, root = json.loads(serialized)
    if protocol != 1:
        raise ValueError(f"treespec_loads: expected protocol 1, got {protocol}")
    return _loaded(root)


def _take_apart(tree: PyTree, is_leaf: _IsLeaf, leaves: list[Any]) -> TreeSpec:
    if tree_is_leaf(tree, is_leaf):
        leaves.append(tree)
        return _LEAF
    kind = _get_node_type(tree)
    children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
    return TreeSpec(kind, context, [_take_apart(child, is_leaf, leaves) for child in children])


def tree_flatten(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves, from left to right, and the structure."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, is_leaf, leaves)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten: expected leaves and then a TreeSpec, got {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_iter(tree: PyTree, is_leaf: _IsLeaf = None) -> Iterator[Any]:
    """The leaves, one at a time."""
    if tree_is_leaf(tree, is_leaf):
        yield tree
    else:
        for child in SUPPORTED_NODES[_get_node_type(tree)].flatten_fn(tree)[0]:
            yield from tree_iter(child, is_leaf)


def tree_leaves(tree: PyTree, is_leaf: _IsLeaf = None) -> list[Any]:
    """The leaves, from left to right."""
    return list(tree_iter(tree, is_leaf))


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    """The leaves of a call's arguments."""
    return tree_leaves((args, kwargs))


def tree_structure(tree: PyTree, is_leaf: _IsLeaf = None) -> TreeSpec:
    """The tree without its leaves."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: _Function, tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """A tree of `func` of each leaf, and of what the other trees have in its place."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: _Function, tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """Call `func` as `tree_map` does, and return `tree` itself."""
    leaves, spec = tree_flatten(tree, is_leaf)
    deque(map(func, leaves, *map(spec.flatten_up_to, rests)), maxlen=0)
    return tree


def _test(kinds: Any) -> Callable[[Any], bool]:
    return (lambda leaf: isinstance(leaf, kinds)) if isinstance(kinds, type | tuple | UnionType) else kinds


def map_only(type_or_types_or_pred: Any, /) -> Callable[[_Function], _Function]:
    """A decorator whose function passes on unchanged whatever is not of those types, or fails that test."""
    test = _test(type_or_types_or_pred)
    return lambda func: lambda leaf: func(leaf) if test(leaf) else leaf


def tree_map_only(type_or_types_or_pred: Any, /, func: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """`tree_map` of the leaves that are of those types, or pass that test."""
    return tree_map(map_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def tree_map_only_(type_or_types_or_pred: Any, /, func: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """`tree_map_` of the leaves that are of those types, or pass that test."""
    return tree_map_(map_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def tree_all(pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether every leaf passes."""
    return all(map(pred, tree_iter(tree, is_leaf)))


def tree_any(pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether some leaf passes."""
    return any(map(pred, tree_iter(tree, is_leaf)))


def tree_all_only(type_or_types: Any, /, pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether every leaf of those types passes."""
    return all(map(pred, filter(_test(type_or_types), tree_iter(tree, is_leaf))))


def tree_any_only(type_or_types: Any, /, pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether some leaf of those types passes."""
    return any(map(pred, filter(_test(type_or_types), tree_iter(tree, is_leaf))))


def _with_paths(tree: PyTree, is_leaf: _IsLeaf, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if tree_is_leaf(tree, is_leaf):
        yield path, tree
    elif flatten := SUPPORTED_NODES[_get_node_type(tree)].flatten_with_keys_fn:
        for key, child in flatten(tree)[0]:
            yield from _with_paths(child, is_leaf, (*path, key))
    else:
        raise ValueError(f"tree_leaves_with_path: expected a flatten_with_keys_fn for {type(tree)}, got none")


def tree_leaves_with_path(tree: PyTree, is_leaf: _IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, after the keys that lead to it."""
    return list(_with_paths(tree, is_leaf, ()))


def tree_flatten_with_path(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """`tree_leaves_with_path`, and the structure."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(func: _Function, tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """`tree_map`, whose function first gets the leaf's path."""
    pairs, spec = tree_flatten_with_path(tree, is_leaf)
    return spec.unflatten(map(lambda pair, *others: func(*pair, *others), pairs, *map(spec.flatten_up_to, rests)))


def keystr(kp: KeyPath) -> str:
    """A path as Python would write it, such as "['a'][0].b"."""
    return "".join(map(str, kp))


def key_get(obj: PyTree, kp: KeyPath) -> Any:
    """What a path leads to."""
    for key in kp:
        obj = key.get(obj)
    return obj
