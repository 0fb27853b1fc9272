"""JSON Schemas, fitted to what OpenAI and Claude take (MAP-8, LW-22).

No schema is changed in place: a function returns the caller's own if it needs no change.
"""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import filterfalse

import msgspec

from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.schema import Schema, map_children, walk

_UNIONS = ("allOf", "anyOf", "oneOf")
_DEFINITIONS = ("$defs", "definitions")
_UNTYPED = "a value has no type"
_FREE_KEYS = "an object does not name its keys"
# Lookaround, a named group or a Unicode property, which OpenAI cannot compile even if not strict.
_ODD_PATTERN = re.compile(r"\(\?[<=!]|\\[pPu]\{")
_OLD_OR_ODD = re.compile(
    rb'":[\[tfn](?:(?<=items":\[)|(?<=imum":[tf])|(?<=required":[tfn])|(?<=properties":[\[n]))'
)
_TYPING = frozenset(("type", "$ref", "enum", "const", "properties", *_UNIONS))
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_SCALARS = ("string", "number", "integer", "boolean", "null")
_PLAIN = frozenset(("type", "title", "description", "default", "enum"))
_NOT_AT_ROOT = ("enum", "const", "not")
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
_COMPILED = (
    "pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "minContains",
    "maxContains",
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


def without_root_bounds(schema: Schema) -> Schema:
    """OpenAI rejects these at the root as it does a union, so they are described."""
    rejected = _present(_NOT_AT_ROOT, schema)
    return _with_bounds_described(dict(schema), rejected) if rejected else schema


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


# Any schema, strict or not


def may_need_mending(schemas: list[Schema], arrays: bool) -> bool:
    """A quick look for what `current`, `with_plain_patterns` or, with `arrays`, `with_items` mends.

    A search of the JSON text is far quicker than a walk, and nearly always enough.
    """
    text = msgspec.json.encode(schemas)
    if _OLD_OR_ODD.search(text) or _has(text, b"(?") or _has(text, b"\\\\"):
        return True
    count = text.count(b'"array"') if arrays else 0
    if not count or count == text.count(b'"array","items":{'):
        return False
    return _may_lack_items(schemas)


def _has(text: bytes, pair: bytes) -> bool:
    """A search for one byte is forty times as quick as for two, and often settles it."""
    return pair[1] in text and text.rfind(pair) >= 0  # `in` would take twice as long


def current(schema: Schema) -> Schema:
    """The same schema in draft 2020-12, which is the only one that Claude and OpenAI take."""
    fitted = dict(schema)
    if isinstance(fitted.get("items"), list):  # draft 7's tuple
        fitted["prefixItems"] = fitted.pop("items")
        if "additionalItems" in fitted:
            fitted["items"] = fitted.pop("additionalItems")
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        is_flag = isinstance(fitted.get(exclusive), bool)  # draft 4
        if is_flag and fitted.pop(exclusive) and bound in fitted:
            fitted[exclusive] = fitted.pop(bound)
    if not isinstance(fitted.get("required", []), list):  # Go's empty list, or draft 3's flag
        del fitted["required"]
    for name, form in _properties(fitted).items():
        if isinstance(form, dict) and form.get("required") is True:
            fitted["required"] = list(dict.fromkeys([*_required(fitted), name]))
    if fitted.get("properties", {}) in (None, []):  # Go's and PHP's empty maps
        fitted["properties"] = {}
    return map_children(fitted, current)


def with_plain_patterns(schema: Schema) -> Schema:
    """A pattern that OpenAI cannot compile is described."""
    return _with_bounds_described(map_children(schema, with_plain_patterns), [])


def without_bounds(schema: Schema) -> Schema:
    """All that llama.cpp or xAI may fail to compile into a grammar is described."""
    fitted = map_children(schema, without_bounds)
    rejected = _present(_COMPILED, fitted)
    if any("/" in str(value) for value in _list(fitted.get("enum"))):  # xAI
        rejected.append("enum")
    return _with_bounds_described(fitted, rejected)


def with_items(schema: Schema) -> Schema:
    """OpenAI rejects an array whose `items` is no object. `{}` allows any item."""
    return _with_own_items(map_children(schema, with_items))


def _with_own_items(fitted: Schema) -> Schema:
    if not _is(fitted, "array") or isinstance(fitted.get("items"), dict):
        return fitted
    members = [each for each in _list(fitted.get("prefixItems")) if isinstance(each, dict)]
    if fitted.get("items") is False:
        fitted.setdefault("maxItems", len(members))
    # OpenAI has accepted a strict tuple in this form.
    forms = [each for at, each in enumerate(members) if each not in members[:at]]
    fitted["items"] = _any_of(forms) if forms and "maxItems" in fitted else {}
    return fitted


def _may_lack_items(schemas: list[Schema]) -> bool:
    """It may take a default value for a schema."""
    nodes = [*schemas]
    for node in nodes:  # grows as it goes
        if type(node.get("items")) is not dict and _is(node, "array"):
            return True
        for value in node.values():
            if type(value) is dict:
                nodes.append(value)
            elif type(value) is list and value and type(value[0]) is not str:
                nodes += [each for each in value if type(each) is dict]
    return False


# Strict decoding


def _is_plain(node: Schema) -> bool:
    """Whether it is a scalar with no bounds, as most are. No rule below bears on one."""
    return _PLAIN.issuperset(node) and node.get("type") in _SCALARS


def _nodes(schema: Schema) -> list[Schema]:
    """The schemas in it that a rule may bear on."""
    return list(filterfalse(_is_plain, walk(schema)))


def strict_for_openai(schema: Schema) -> Schema:
    """Objects are closed and all their keys required. Bounds that it rejects are described."""
    if _is_plain(schema):
        return schema
    fitted = _closed(map_children(schema, strict_for_openai))
    if "type" not in fitted and (kinds := list(_values_by_type(fitted))):
        fitted["type"] = kinds[0] if len(kinds) == 1 else kinds
    if "properties" in fitted and _properties(fitted).keys() != set(_required(fitted)):
        fitted["required"] = list(_properties(fitted))
    if len(_list(fitted.get("allOf"))) == 1 and "anyOf" not in fitted:
        fitted["anyOf"] = fitted.pop("allOf")
    rejected = _present(_UNENFORCED_BY_OPENAI, fitted)
    # It takes any format on a number, such as "int64".
    if _is(fitted, "string") and fitted.get("format") not in (None, *_OPENAI_FORMATS):
        rejected.append("format")
    fitted = _with_bounds_described(fitted, rejected)
    if "$ref" in fitted and len(fitted) > 1 and "anyOf" not in fitted:  # a $ref must stand alone
        fitted["anyOf"] = [{"$ref": fitted.pop("$ref")}]
    return fitted


def strict_for_claude(schema: Schema) -> Schema:
    """Objects are closed. Bounds that it rejects are described."""
    if _is_plain(schema):
        return schema
    fitted = _closed(map_children(schema, strict_for_claude))
    rejected = _present(_UNENFORCED_BY_CLAUDE, fitted)
    if fitted.get("minItems") in (0, 1):
        rejected.remove("minItems")
    if fitted.get("format") not in (None, *_CLAUDE_FORMATS):
        rejected.append("format")
    if "prefixItems" in fitted:
        rejected.append("prefixItems")
    return _with_one_type_for_enum(_with_bounds_described(fitted, rejected))


def _with_one_type_for_enum(fitted: Schema) -> Schema:
    """Claude checks each value of an enum against `type`, and takes no list of types for that."""
    has_list = "enum" in fitted and isinstance(fitted.get("type"), list) and "anyOf" not in fitted
    if has_list and (by_type := _values_by_type(fitted)):
        del fitted["type"], fitted["enum"]
        fitted["anyOf"] = [{"type": kind, "enum": each} for kind, each in by_type.items()]
    return fitted


def _values_by_type(node: Schema) -> dict[str, list[object]]:
    """The values of an enum or a constant. Empty unless each is a scalar."""
    by_type: dict[str, list[object]] = {}
    for value in [node["const"]] if "const" in node else _list(node.get("enum")):
        if type(value) not in _TYPE_NAMES:
            return {}
        by_type.setdefault(_TYPE_NAMES[type(value)], []).append(value)
    return by_type


def _closed(fitted: Schema) -> Schema:
    if "properties" in fitted:
        fitted.setdefault("type", "object")
    if "prefixItems" in fitted and not isinstance(fitted.get("items"), dict):
        fitted.setdefault("maxItems", len(_list(fitted["prefixItems"])))
        fitted = _with_own_items(fitted)
    if "properties" in fitted or (_is(fitted, "object") and not has_root_union(fitted)):
        fitted.setdefault("properties", {})
        fitted["additionalProperties"] = False
    if "oneOf" in fitted and "anyOf" not in fitted:
        fitted["anyOf"] = fitted.pop("oneOf")
    return fitted


def _with_bounds_described(schema: Schema, rejected: list[str]) -> Schema:
    has_pattern = "pattern" in schema and "pattern" not in rejected
    if has_pattern and _ODD_PATTERN.search(str(schema["pattern"])):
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
    for node in _nodes(schema):
        if _has_free_keys(node):
            return _FREE_KEYS
        if _is(node, "array") and not node.get("items") and "prefixItems" not in node:
            return "an array does not say what it holds"
        if len(_list(node.get("allOf"))) > 1:
            return "it has allOf"
        if _has_untyped_value(node):
            return _UNTYPED
    return None


def claude_obstacle(schema: Schema) -> str | None:
    """Why Claude cannot hold an answer to this schema, if it cannot."""
    nodes = _nodes(schema)
    if any(map(_has_free_keys, nodes)):
        return _FREE_KEYS
    if any(map(_has_untyped_value, nodes)):
        return _UNTYPED
    has_references = any("$ref" in node for node in nodes)
    return "it contains itself" if has_references and is_recursive(schema) else None


def _has_untyped_value(node: Schema) -> bool:
    forms = list(_properties(node).values())
    if "items" in node and "prefixItems" not in node:
        forms.append(node["items"])
    return any(not isinstance(form, dict) or _TYPING.isdisjoint(form) for form in forms)


def _has_free_keys(node: Schema) -> bool:
    """Whether it is a map. Closing one would leave the model nothing to write in it."""
    others = node.get("additionalProperties")
    if node.get("patternProperties") or (others and isinstance(others, dict)):
        return True
    if not _is(node, "object") or others is False or has_root_union(node):
        return False
    return "properties" not in node or (others is not None and not node["properties"])


def is_recursive(schema: Schema) -> bool:
    """Whether it, or one of its definitions, refers to itself, directly or through others."""
    if any(node.get("$ref") == "#" for node in walk(schema)):
        return True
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
    return sum([len(_optional(node)) for node in walk(schema) if "properties" in node])


def count_unions(schema: Schema) -> int:
    """How many of its properties, at any depth, have several types."""
    objects = [node for node in walk(schema) if "properties" in node]
    forms = [form for node in objects for form in _properties(node).values()]
    return sum([isinstance(form, dict) and _has_several_types(form) for form in forms])


def _has_several_types(form: Schema) -> bool:
    return "anyOf" in form or "oneOf" in form or isinstance(form.get("type"), list)


# A client's schema may be malformed. These pass over what is, and the provider then names it.


def _is(node: Schema, kind: str) -> bool:
    given = node.get("type")
    return given == kind or (type(given) is list and kind in given)


def _present(keywords: tuple[str, ...], node: Schema) -> list[str]:
    return list(filter(node.__contains__, keywords))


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
