"""Which of Gemini's two fields a schema goes in (MAP-16).

The older field takes a subset of OpenAPI and rejects the rest. The newer one takes JSON Schema.
"""

from lmwire.vocabulary.jsontext.text import Json

# fmt: off
_KEYWORDS = {
    "type", "format", "title", "description", "nullable", "enum", "minItems", "maxItems",
    "properties", "required", "minProperties", "maxProperties", "minLength", "maxLength",
    "pattern", "example", "propertyOrdering", "default", "items", "minimum", "maximum",
}
# fmt: on
_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_SCALARS = _TYPES[:4]
_FORMATS = (None, "enum", "date-time", "float", "double", "int32", "int64")
_UNCHECKED = _KEYWORDS - {"format", "enum", "items", "properties", "required"}  # by `_fits`


def is_openapi(schema: object) -> bool:
    """Whether the older field takes this schema, on Gemini and on Vertex alike."""
    nodes = [schema]
    for node in nodes:  # grows as it goes
        if not isinstance(node, dict):
            return False
        if node.get("type") in _SCALARS and _UNCHECKED.issuperset(node):  # as most are
            continue
        if not _fits(node):
            return False
        if "properties" in node:
            nodes += node["properties"].values()
        if "items" in node:
            nodes.append(node["items"])
    return True


def _fits(node: Json) -> bool:
    kind = str(node.get("type")).lower()
    if kind not in _TYPES or not _KEYWORDS.issuperset(node) or node.get("format") not in _FORMATS:
        return False
    if (kind == "array") != ("items" in node):
        return False
    if "enum" in node and not (kind == "string" and _is_names(node["enum"])):
        return False
    if "properties" not in node and "required" not in node:
        return True
    properties = node.get("properties", {})
    if kind != "object" or not isinstance(properties, dict):
        return False
    if "required" not in node:
        return True
    return _is_names(node["required"]) and all(map(properties.__contains__, node["required"]))


def _is_names(value: object) -> bool:
    return isinstance(value, list) and {str}.issuperset(map(type, value)) and all(value)
