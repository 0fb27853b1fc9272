"""Gemini's own dialect of OpenAPI schemas, as the JSON Schema that every wire takes (MAP-16)."""

import re
from typing import Any

from lmwire.vocabulary.jsontext.text import Json

_COUNTS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_SNAKE = re.compile(r"_([a-z])")
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def json_schema(node: Any) -> Any:
    """A schema that is JSON Schema already comes back equal."""
    if not isinstance(node, dict):
        return node
    schema = {}
    for key, value in node.items():
        if value is not None or key in ("default", "const"):
            if "_" in key:
                key = _SNAKE.sub(lambda found: found[1].upper(), key)
            if key in ("ref", "defs"):  # Vertex's spelling, since a proto field can have no "$"
                key = f"${key}"
            schema[key] = _value(key, value)
    if schema.get("type") in ("integer", "number") and isinstance(schema.get("enum"), list):
        schema["enum"] = [_number(each) for each in schema["enum"]]
    if schema.get("format") == "enum":
        del schema["format"]
    _order_properties(schema)
    return _or_null(schema) if schema.pop("nullable", False) else schema


def with_plain_types(node: Any) -> Any:
    """JSON Schema in which Gemini CLI has written Google's names of types, such as "OBJECT"."""
    if isinstance(node, list):
        return list(map(with_plain_types, node))
    if not isinstance(node, dict):
        return node
    schema = dict(node)
    for key, value in node.items():
        if key == "type" and isinstance(value, str):
            schema[key] = value.lower()
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            schema[key] = {name: with_plain_types(each) for name, each in value.items()}
        elif key in _SCHEMAS:
            schema[key] = with_plain_types(value)
    return schema


def _value(key: str, value: Any) -> Any:
    if key in ("properties", "$defs") and isinstance(value, dict):
        return {name: json_schema(each) for name, each in value.items()}
    if key == "anyOf" and isinstance(value, list):
        return [json_schema(each) for each in value]
    if key in ("items", "additionalProperties"):
        return json_schema(value)
    if key == "type" and isinstance(value, str):
        return value.lower()
    if key == "$ref" and isinstance(value, str):
        return value.replace("#/defs/", "#/$defs/")
    return _number(value) if key in _COUNTS else value


def _number(value: Any) -> Any:
    """Google's JSON writes 64-bit integers, and the members of every enum, as strings."""
    return int(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value


def _order_properties(schema: Json) -> None:
    """Other providers write properties in the order in which the schema has them."""
    order, properties = schema.pop("propertyOrdering", None), schema.get("properties")
    if isinstance(order, list) and isinstance(properties, dict):
        first = [name for name in order if isinstance(name, str) and name in properties]
        schema["properties"] = {name: properties[name] for name in first} | properties


def _or_null(schema: Json) -> Json:
    if isinstance(schema.get("type"), str) and "enum" not in schema:
        return schema | {"type": list(dict.fromkeys([schema["type"], "null"]))}
    return {"anyOf": [schema, {"type": "null"}]}
