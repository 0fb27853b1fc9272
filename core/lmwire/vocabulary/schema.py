"""JSON Schemas made from Python types.

msgspec describes dataclasses, Structs and TypedDicts, and a pydantic model describes itself.
References are then written out in place, because many servers ignore or reject `$ref`.
"""

from collections.abc import Callable, Iterator
from typing import Any, get_args, get_origin, get_type_hints

import msgspec
from msgspec import inspect

from lmwire.vocabulary.constraints import TypeHint, field_hints, is_annotated, is_pydantic, types_in
from lmwire.vocabulary.typed import is_path, pydantic_adapter

Schema = dict[str, Any]

_REF_PREFIX = "#/$defs/"
_HOLDS_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_HOLDS_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLDS_ONE = ("items", "additionalProperties", "not")
_HOLDS = frozenset(_HOLDS_NAMED + _HOLDS_LIST + _HOLDS_ONE)


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy of `schema` with `change` applied to each schema directly inside it."""
    result = dict(schema)
    for key in filter(_HOLDS.__contains__, schema):
        value = schema[key]
        if key in _HOLDS_NAMED and isinstance(value, dict):
            named = result[key] = dict(value)
            for name, child in value.items():
                if isinstance(child, dict):
                    named[name] = change(child)
        elif key in _HOLDS_LIST and isinstance(value, list):
            result[key] = [change(each) if isinstance(each, dict) else each for each in value]
        elif key in _HOLDS_ONE and isinstance(value, dict):
            result[key] = change(value)
    return result


def walk(schema: Schema) -> Iterator[Schema]:
    """`schema` and every schema inside it."""
    found = [schema]

    def collect(child: Schema) -> Schema:
        found.append(child)
        return child

    for each in found:  # grows as it goes
        yield each
        if not _HOLDS.isdisjoint(each):
            map_children(each, collect)


def is_type(value: object) -> bool:
    """Whether `value` is a class, or a generic such as `list[Person]`."""
    return isinstance(value, type) or get_origin(value) is not None


def type_schema(kind: TypeHint) -> Schema:
    """The schema of a dataclass, Struct, TypedDict, pydantic model or other type."""
    (schema,), definitions = describe_types([kind])
    return inline_references(schema, definitions)


def can_be_strict(schema: Schema) -> bool:
    """Whether it is an object in which every value has a type and every key is known."""
    return schema.get("type") == "object" and all(map(_is_definite, walk(schema)))


def strict_schema(schema: Schema) -> Schema:
    """The form that strict decoding needs: every property is required, and no other is allowed."""
    result = map_children(schema, strict_schema)
    if "properties" in result:
        result.update(required=list(result["properties"]), additionalProperties=False)
    if "oneOf" in result:  # the members of a tagged union exclude one another anyway
        result["anyOf"] = result.pop("oneOf")
    if result.get("default", ...) is None:
        del result["default"]
    return result


def _is_definite(schema: Schema) -> bool:
    if schema.get("type") == "object":
        return "properties" in schema and not schema.get("additionalProperties")
    if schema.get("type") == "array":
        return bool(schema.get("items")) and not schema.get("uniqueItems")
    return not schema.keys().isdisjoint(("type", "enum", "const", "anyOf", "oneOf", "$ref"))


def describe_types(kinds: list[TypeHint]) -> tuple[list[Schema], Schema]:
    """The schema of each type, and the definitions that they refer to."""
    from_models: Schema = {}

    def describe_model(kind: TypeHint) -> Schema:
        if is_path(kind):
            return {"type": "string"}
        if not is_pydantic(kind):
            raise TypeError(f"{getattr(kind, '__name__', kind)} has no JSON form to describe")
        schema: Schema = pydantic_adapter(kind).json_schema()
        _describe_plain_classes(kind, schema)
        from_models.update(schema.pop("$defs", {}))
        return schema

    plain = [kind for kind in kinds if not is_pydantic(kind)]
    described, definitions = msgspec.json.schema_components(plain, schema_hook=describe_model)
    for kind, schema in zip(plain, described, strict=True):
        add_hints(kind, schema, definitions)
    in_order = iter(described)
    schemas = [describe_model(kind) if is_pydantic(kind) else next(in_order) for kind in kinds]
    return schemas, from_models | definitions


def inline_references(schema: Schema, definitions: Schema) -> Schema:
    """Write each reference out in place. Only a type that contains itself stays in `$defs`."""
    recursive: list[str] = []

    def expand(node: Schema, within: tuple[str, ...]) -> Schema:
        name = node.get("$ref", "").removeprefix(_REF_PREFIX)
        if name in within:
            if name not in recursive:
                recursive.append(name)
            return {"$ref": node["$ref"]}
        if name in definitions:
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            return expand(definitions[name] | siblings, (*within, name))
        result = map_children(node, lambda child: expand(child, within))
        result.pop("title", None)  # it only repeats a name, at a cost in tokens
        result.pop("discriminator", None)  # it refers to definitions that are now gone
        if "type" not in result and result.get("enum"):
            _add_enum_type(result)
        return result

    result = expand(schema, ())
    # Expanding one recursive definition may add another to the list.
    kept = {name: expand(definitions[name], (name,)) for name in recursive}
    if kept:
        result["$defs"] = kept
    return result


def _add_enum_type(schema: Schema) -> None:
    """msgspec gives an enum no type, and several servers need one."""
    for python_type, json_type in ((str, "string"), (int, "integer")):
        if all(type(value) is python_type for value in schema["enum"]):
            schema["type"] = json_type


# What a type tells a model that msgspec's schemas leave out: descriptions and time formats.

_FORMATS: dict[type, str] = {inspect.DateTimeType: "date-time", inspect.TimeType: "time"}
_Class = inspect.StructType | inspect.DataclassType | inspect.TypedDictType


def annotated_description(hint: TypeHint) -> str | None:
    """From `Annotated[str, "The city"]` or metadata with a description, optional or not."""
    arguments = get_args(hint)
    if is_annotated(hint):
        for extra in arguments[1:]:
            description = extra if isinstance(extra, str) else getattr(extra, "description", None)
            if description:
                return str(description)
    elif len(arguments) == 2 and arguments[1] is type(None):
        return annotated_description(arguments[0])
    return None


def _describe_plain_classes(kind: TypeHint, schema: Schema) -> None:
    """pydantic ignores the text of `Annotated[str, "The city"]` in a dataclass or a TypedDict."""
    classes = [each for each in types_in(kind, enter_models=False) if isinstance(each, type)]
    by_name = {cls.__name__: cls for cls in classes}
    for node in walk(schema):
        cls = by_name.get(node.get("title", ""))
        if cls is None:
            continue
        for name, hint in field_hints(cls).items():
            description = annotated_description(hint)
            if description and name in node.get("properties", {}):
                node["properties"][name].setdefault("description", description)


def add_hints(kind: TypeHint, schema: Schema, definitions: Schema) -> None:
    """Complete, in place, the schema and the definitions that msgspec made for `kind`."""
    pairs: list[tuple[inspect.Type, Schema]] = [(inspect.type_info(kind), schema)]
    seen = set()
    for info, node in pairs:  # grows as it goes
        if "$ref" in node:
            node = definitions.get(node["$ref"].rpartition("/")[2], {})
        if (id(info), id(node)) in seen:  # a type that contains itself
            continue
        seen.add((id(info), id(node)))
        if isinstance(info, inspect.Metadata):
            pairs.append((info.type, node))
        elif isinstance(info, inspect.UnionType):
            pairs += [(member, node) for member in info.types]
        elif "anyOf" in node:  # a member of a union, which fits only one of these
            pairs += [(info, option) for option in node["anyOf"]]
        elif isinstance(info, inspect.CollectionType) and isinstance(node.get("items"), dict):
            pairs.append((info.item_type, node["items"]))
        elif isinstance(info, inspect.DictType) and node.get("additionalProperties"):
            pairs.append((info.value_type, node["additionalProperties"]))
        elif isinstance(info, _Class):
            pairs += _describe_fields(info, node)
        elif type(info) in _FORMATS and node.get("type") == "string":
            node.setdefault("format", _FORMATS[type(info)])


def _describe_fields(info: _Class, node: Schema) -> list[tuple[inspect.Type, Schema]]:
    """If `node` is this class's schema, describe its fields, and return their types and schemas."""
    if node.get("title", "").partition("[")[0] != info.cls.__name__:
        return []
    hints = get_type_hints(get_origin(info.cls) or info.cls, include_extras=True)
    fields = []
    for field in info.fields:
        if (schema := node.get("properties", {}).get(field.encode_name)) is not None:
            if description := annotated_description(hints.get(field.name)):
                schema.setdefault("description", description)
            fields.append((field.type, schema))
    return fields
