"""Nested tuples, lists and dicts, as torch's transforms and control flow take them."""

from collections.abc import Callable
from typing import Any


def _children(tree: Any) -> Any:
    return tuple(tree.values()) if isinstance(tree, dict) else tree


def _is_branch(tree: Any) -> bool:
    return isinstance(tree, (tuple, list, dict))


def leaves_of(tree: Any) -> tuple[Any, ...]:
    if not _is_branch(tree):
        return (tree,)
    return tuple([leaf for child in _children(tree) for leaf in leaves_of(child)])


def _with_children(tree: Any, children: list[Any]) -> Any:
    if isinstance(tree, dict):
        return dict(zip(tuple(tree), children, strict=True))
    if isinstance(tree, list):
        return children
    return type(tree)(*children) if hasattr(tree, "_fields") else tuple(children)


def map_leaves(function: Callable[..., Any], tree: Any, other: Any = None) -> Any:
    """`function` takes a leaf, and what `other` has for it: there, or for a whole branch above it."""
    if not _is_branch(tree):
        return function(tree, other)
    keys = tuple(tree) if isinstance(tree, dict) else range(len(tree))
    if _is_branch(other) and len(other) != len(tree):
        raise ValueError("two arguments of a function transform do not have the same structure")
    return _with_children(
        tree, [map_leaves(function, tree[key], other[key] if _is_branch(other) else other) for key in keys]
    )


def filled(tree: Any, leaves: Any, first: int = 0) -> Any:
    """A tree like this one, of the leaves from `first` on."""
    if not _is_branch(tree):
        return leaves[first]
    children = []
    for child in _children(tree):
        children.append(filled(child, leaves, first))
        first += len(leaves_of(child))
    return _with_children(tree, children)
