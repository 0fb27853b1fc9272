"""JSON Schemas, fitted to what OpenAI and Claude take (MAP-8, LW-22).

No schema is changed in place: a function returns the caller's own if it needs no change.
"""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import msgspec

from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.schema import Schema, map_children, walk

_UNIONS = ("allOf", "anyOf", "oneOf")
_DEFINITIONS = ("$defs", "definitions")
_FREE_KEYS = "an object does not name its keys"
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
# Keywords that strict decoding rejects, from the vendors' SDKs and pydantic-ai's transformers.
# fmt: off
_UNENFORCED_BY_OPENAI = (
    "uniqueItems", "minProperties", "maxProperties", "propertyNames", "contains", "minContains",
    "maxContains", "unevaluatedItems", "unevaluatedProperties", "not", "if", "then", "else",
    "dependentRequired", "dependentSchemas",
)
_UNENFORCED_BY_CLAUDE = (
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength",
    "maxLength", "minItems", "maxItems", *_UNENFORCED_BY_OPENAI,
)
_OPENAI_FORMATS = (
    "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid",
)
# fmt: on
_CLAUDE_FORMATS = (*_OPENAI_FORMATS, "uri")


# The root


def has_root_union(schema: Schema) -> bool:
    """Whether the root combines schemas, which OpenAI, Claude and Grok all reject."""
    return "anyOf" in schema or "oneOf" in schema or "allOf" in schema


def without_root_reference(schema: Schema) -> Schema:
    """A root that refers to one of its definitions, with that written out."""
    if "$ref" not in schema:
        return schema
    return _resolved(schema, schema)


def without_root_union(schema: Schema) -> Schema:
    """One object with the parameters of every member. Its description says which go together."""
    merged = {key: value for key, value in schema.items() if key not in _UNIONS}
    forms: dict[str, list[Schema]] = {name: [form] for name, form in _properties(schema).items()}
    required, notes = _required(schema), []
    for keyword in _UNIONS:
        members = list(_members(schema, keyword, schema))
        for member in members:
            for name, form in _properties(member).items():
                if form not in forms.setdefault(name, []):
                    forms[name].append(form)
        lists = [_required(member) for member in members]
        if keyword == "allOf":
            required += [name for names in lists for name in names]
        elif members:
            required += [name for name in lists[0] if all(name in names for names in lists)]
            notes.append(f"The parameters must fit one of: {json_text(schema[keyword])}")
    merged["type"] = "object"
    merged["properties"] = {name: _any_of(each) for name, each in forms.items()}
    if required:
        merged["required"] = list(dict.fromkeys(required))
    return _described(merged, " ".join(notes))


def _members(schema: Schema, keyword: str, root: Schema) -> Iterator[Schema]:
    """The members of a union. One that is a union itself is merged first."""
    for member in _list(schema.get(keyword)):
        if isinstance(member, dict):
            member = _resolved(member, root)
            if has_root_union(member):
                definitions = {key: root[key] for key in _DEFINITIONS if key in root}
                member = without_root_union(member | definitions)
            yield member


def _resolved(node: Schema, root: Schema) -> Schema:
    section, _, name = str(node.get("$ref")).removeprefix("#/").partition("/")
    target = _definitions(root, section).get(name)
    if not isinstance(target, dict):
        return node
    return target | {key: value for key, value in node.items() if key != "$ref"}


def _any_of(forms: list[Schema]) -> Schema:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


# Arrays


def with_items(schema: Schema) -> Schema:
    """OpenAI rejects an array with no `items`, even if it is not strict. `{}` allows any item."""
    return _add_items(schema) if may_lack_items(schema) else schema


def may_lack_items(*schemas: Schema) -> bool:
    """A quick look at every object inside. It may take a default value for a schema."""
    text = msgspec.json.encode(schemas)  # far quicker than a walk, and nearly always enough
    if text.count(b'"array"') == text.count(b'"array","items"'):
        return False
    nodes = [*schemas]
    for node in nodes:  # grows as it goes
        if "items" not in node and _is(node, "array"):
            return True
        for value in node.values():
            if type(value) is dict:
                nodes.append(value)
            elif type(value) is list and value and type(value[0]) is not str:
                nodes += [each for each in value if type(each) is dict]
    return False


def _add_items(schema: Schema) -> Schema:
    fitted = map_children(schema, _add_items)
    if _is(fitted, "array"):
        fitted.setdefault("items", {})
    return fitted


# Strict decoding


def strict_for_openai(schema: Schema) -> Schema:
    """Objects are closed and all their keys required. Bounds that it rejects are described."""
    fitted = _closed(map_children(schema, strict_for_openai))
    if _optional(fitted):
        fitted["required"] = list(fitted["properties"])
    if len(_list(fitted.get("allOf"))) == 1 and "anyOf" not in fitted:
        fitted["anyOf"] = fitted.pop("allOf")
    rejected = [key for key in _UNENFORCED_BY_OPENAI if key in fitted]
    # It takes any format on a number, such as "int64".
    if _is(fitted, "string") and fitted.get("format") not in (None, *_OPENAI_FORMATS):
        rejected.append("format")
    fitted = _with_bounds_described(fitted, rejected)
    if "$ref" in fitted and len(fitted) > 1 and "anyOf" not in fitted:  # a $ref must stand alone
        fitted["anyOf"] = [{"$ref": fitted.pop("$ref")}]
    return fitted


def strict_for_claude(schema: Schema) -> Schema:
    """Objects are closed. Bounds that it rejects are described."""
    fitted = _closed(map_children(schema, strict_for_claude))
    rejected = [key for key in _UNENFORCED_BY_CLAUDE if key in fitted]
    if fitted.get("minItems") in (0, 1):
        rejected.remove("minItems")
    if fitted.get("format") not in (None, *_CLAUDE_FORMATS):
        rejected.append("format")
    return _with_bounds_described(fitted, rejected)


def _closed(fitted: Schema) -> Schema:
    if "properties" in fitted or (_is(fitted, "object") and not has_root_union(fitted)):
        fitted.setdefault("properties", {})
        fitted["additionalProperties"] = False
    if "oneOf" in fitted and "anyOf" not in fitted:
        fitted["anyOf"] = fitted.pop("oneOf")
    return fitted


def _with_bounds_described(schema: Schema, rejected: list[str]) -> Schema:
    if "pattern" in schema and _LOOKAROUND.search(str(schema["pattern"])):
        rejected = [*rejected, "pattern"]
    if not rejected:
        return schema
    bounds = {key: schema.pop(key) for key in rejected}
    return _described(schema, json_text(bounds))


def _described(schema: Schema, note: str) -> Schema:
    if note:
        schema["description"] = f"{schema.get('description', '')} {note}".lstrip()
    return schema


def openai_obstacle(schema: Schema) -> str | None:
    """Why OpenAI cannot hold an answer to this schema, if it cannot."""
    for node in walk(schema):
        if _has_free_keys(node):
            return _FREE_KEYS
        if _is(node, "array") and not node.get("items") and "prefixItems" not in node:
            return "an array does not say what it holds"
        if len(_list(node.get("allOf"))) > 1:
            return "it has allOf"
        if any(not form or form is True for form in _properties(node).values()):
            return "a property has no type"
    return None


def claude_obstacle(schema: Schema) -> str | None:
    """Why Claude cannot hold an answer to this schema, if it cannot."""
    if any(map(_has_free_keys, walk(schema))):
        return _FREE_KEYS
    return "it contains itself" if is_recursive(schema) else None


def _has_free_keys(node: Schema) -> bool:
    """Whether it is a map. Closing one would leave the model nothing to write in it."""
    others = node.get("additionalProperties")
    if node.get("patternProperties") or (others and isinstance(others, dict)):
        return True
    if not _is(node, "object") or others is False or has_root_union(node):
        return False
    return "properties" not in node or (others is not None and not node["properties"])


def is_recursive(schema: Schema) -> bool:
    """Whether one of its definitions refers to itself, directly or through others."""
    references = {
        f"#/{section}/{name}": {str(node["$ref"]) for node in walk(body) if "$ref" in node}
        for section in _DEFINITIONS
        for name, body in _definitions(schema, section).items()
        if isinstance(body, dict)
    }
    try:
        TopologicalSorter(references).prepare()
    except CycleError:
        return True
    return False


def count_optional(schema: Schema) -> int:
    """How many of its properties, at any depth, may be left out."""
    return sum(len(_optional(node)) for node in walk(schema))


def count_unions(schema: Schema) -> int:
    """How many of its properties, at any depth, have several types."""
    forms = [form for node in walk(schema) for form in _properties(node).values()]
    return sum(isinstance(form, dict) and _has_several_types(form) for form in forms)


def _has_several_types(form: Schema) -> bool:
    return "anyOf" in form or "oneOf" in form or isinstance(form.get("type"), list)


# A client's schema may be malformed. These pass over what is, and the provider then names it.


def _is(node: Schema, kind: str) -> bool:
    given = node.get("type")
    return given == kind or (type(given) is list and kind in given)


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _properties(node: Schema) -> Schema:
    properties = node.get("properties")
    return properties if isinstance(properties, dict) else {}


def _definitions(root: Schema, section: str) -> Schema:
    found = root.get(section) if section in _DEFINITIONS else None
    return found if isinstance(found, dict) else {}


def _required(node: Schema) -> list[str]:
    return [name for name in _list(node.get("required")) if isinstance(name, str)]


def _optional(node: Schema) -> set[str]:
    return _properties(node).keys() - _required(node)
