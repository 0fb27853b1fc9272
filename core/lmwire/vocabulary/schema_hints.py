"""What a type tells a model that msgspec's schemas leave out: descriptions and time formats."""

from typing import Annotated, Any, get_args, get_origin, get_type_hints

from msgspec import inspect

_FORMATS = {inspect.DateTimeType: "date-time", inspect.TimeType: "time"}
_CLASSES = (inspect.StructType, inspect.DataclassType, inspect.TypedDictType)


def annotated_description(hint: Any) -> str | None:
    """From `Annotated[str, "The city"]` or metadata with a description, optional or not."""
    arguments = get_args(hint)
    if get_origin(hint) is Annotated:
        for extra in arguments[1:]:
            description = extra if isinstance(extra, str) else getattr(extra, "description", None)
            if description:
                return str(description)
    elif len(arguments) == 2 and arguments[1] is type(None):
        return annotated_description(arguments[0])
    return None


def add_hints(kind: Any, schema: dict[str, Any], definitions: dict[str, Any]) -> None:
    """Complete, in place, the schema and the definitions that msgspec made for `kind`."""
    pairs: list[tuple[Any, Any]] = [(inspect.type_info(kind), schema)]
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
        elif isinstance(info, _CLASSES):
            pairs += _describe_fields(info, node)
        elif type(info) in _FORMATS and node.get("type") == "string":
            node.setdefault("format", _FORMATS[type(info)])


def _describe_fields(info: Any, node: dict[str, Any]) -> list[tuple[Any, Any]]:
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
