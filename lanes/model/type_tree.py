"""Reads the tree that `msgspec.inspect` makes of an annotation. It may have cycles."""

from collections.abc import Iterator
from typing import TypeAlias

import msgspec
from msgspec import inspect as types

Record: TypeAlias = types.DataclassType | types.TypedDictType | types.NamedTupleType | types.StructType


def every_type(node: object, seen: set[int] | None = None) -> Iterator[types.Type]:
    seen = set() if seen is None else seen
    if isinstance(node, tuple):
        for part in node:
            yield from every_type(part, seen)
    elif isinstance(node, types.Type | types.Field) and id(node) not in seen:
        seen.add(id(node))
        if isinstance(node, types.Type):
            yield node
        yield from every_type(msgspec.structs.astuple(node), seen)


def members(node: types.Type) -> list[types.Type]:
    """The types of a union, or the type itself. A union has one of each JSON type, or tagged Structs."""
    if isinstance(node, types.Metadata):
        return members(node.type)
    if isinstance(node, types.UnionType):
        return [member for part in node.types for member in members(part)]
    return [node]


def json_container(node: types.Type) -> str | None:
    """Whether it is stored as an "array" or an "object"."""
    if isinstance(node, types.StructType):
        return "array" if node.array_like else "object"
    if isinstance(node, types.CollectionType | types.TupleType | types.NamedTupleType):
        return "array"
    return "object" if isinstance(node, types.DictType | Record) else None


def tag_place(node: types.Type) -> str | None:
    """The key or index at which a tagged Struct keeps its tag."""
    if isinstance(node, types.StructType) and node.tag is not None:
        return "0" if node.array_like else node.tag_field
    return None


def fields_of(node: Record | types.TupleType) -> dict[str, types.Field]:
    """By their keys in a JSON object, or their indexes in an array."""
    if isinstance(node, types.TupleType):
        return {str(n): types.Field(str(n), str(n), item) for n, item in enumerate(node.item_types)}
    if json_container(node) == "array":
        return {str(n): field for n, field in enumerate(node.fields, start=bool(tag_place(node)))}
    return {field.encode_name: field for field in node.fields}
