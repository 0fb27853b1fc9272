"""A request's functions and its answer's schema, fitted to the model before they are written."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import filterfalse
from typing import Literal
from zlib import crc32

from msgspec.structs import replace

from lmwire.dialects.write_request import schemas
from lmwire.dialects.write_request.draft import Draft, Matcher, matcher
from lmwire.dialects.write_request.models import NO_STRICT_TOOLS
from lmwire.dialects.write_request.tools import is_strict, object_schema
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import FunctionTool, Tool
from lmwire.vocabulary.schema import Schema

# Whose rules schemas must follow. "plain_root" asks only that the root is one object, and
# "plain_arrays" also that each array has `items`.
Rules = Literal["openai", "claude", "plain_root", "plain_arrays"] | None

COMMON_NAME = "[a-zA-Z0-9_-]{1,64}"  # OpenAI's and Bedrock's rule for a tool's name
_ODD_AT_ROOT = frozenset(("$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not"))
_NEED_ITEMS = ("openai", "plain_arrays")
_CLAUDE_PARAMETER = "[a-zA-Z0-9_.-]{1,64}"
_RESPELLED = "the server rejects a name of this length or with these letters"
_MENDED = "it is written in the form of JSON Schema that the model takes"
_FITTED = "objects are closed, and bounds that cannot be enforced are described instead"


def fit_tools(draft: Draft, rules: Rules, name: str = COMMON_NAME) -> None:
    """Put tools that the model takes in `draft.request`. `name` is the wire's rule for names."""
    if not draft.request.tools:
        return
    model, tools = draft.model, draft.request.tools
    name_fits = matcher(draft.quirks.tool_name or name)
    parameters, are_plain = [], True  # nearly always, this one look shows that nothing will change
    for tool in tools:
        if type(tool) is FunctionTool:
            parameters.append(tool.parameters)
            if tool.strict or not name_fits(tool.name) or _has_odd_root(tool.parameters):
                are_plain = False
    if not model.takes_bounds or schemas.may_need_mending(parameters, rules in _NEED_ITEMS):
        tools, are_plain = _with_mended_schemas(draft, rules, tools), False
    if not are_plain:
        tools = _within_strict_limits(draft, rules, _with_fitted_schemas(draft, rules, tools))
    if model.family == "claude" and model.known:
        _refuse_odd_parameters(draft, tools)
    if not are_plain:
        _put_in_request(draft, _with_valid_names(draft, tools, name_fits))


def _put_in_request(draft: Draft, tools: Sequence[Tool]) -> None:
    if tuple(tools) == draft.request.tools:
        return
    config = draft.request.config
    if config.tool_choice and config.tool_choice.allowed:
        allowed = [draft.tool_names.get(each, each) for each in config.tool_choice.allowed]
        draft.untaken["tool_choice.allowed"] = allowed
        config = replace(config, tool_choice=replace(config.tool_choice, allowed=allowed))
    draft.request = replace(draft.request, tools=tools, config=config)


# Names


def _with_valid_names(draft: Draft, tools: Sequence[Tool], fits: Matcher) -> Sequence[Tool]:
    """The record has each new name, from which the machine gives a call its own name back."""
    unfit = [tool.name for tool in tools if not fits(tool.name) and type(tool) is FunctionTool]
    if not unfit:
        return tools
    taken = {tool.name for tool in tools}
    for name in unfit:
        sent = _respelled(name)
        while sent in taken:
            sent = _respelled(sent)
        taken.add(sent)
        draft.tool_names[name] = sent
        draft.adapt(f"tools[{name}].name", "substituted", _RESPELLED, name, sent)
    return [replace(tool, name=draft.tool_names.get(tool.name, tool.name)) for tool in tools]


def _respelled(name: str) -> str:
    """A name that every wire takes. It depends on no other tool, so a cached prefix stays valid."""
    plain = re.sub("[^a-zA-Z0-9_-]", "_", name)
    if not plain[:1].isalpha():  # Gemini wants a letter or an underscore first
        plain = "_" + plain
    if len(plain) > 55:  # the long names of MCP tools differ at their ends
        plain = f"{plain[:16]}_{plain[-38:]}"
    return f"{plain}_{crc32(name.encode()):08x}"


def _refuse_odd_parameters(draft: Draft, tools: Sequence[Tool]) -> None:
    """Claude rejects the whole request for one such name, and does not say which it is."""
    for tool in tools:
        if type(tool) is FunctionTool and type(names := tool.parameters.get("properties")) is dict:
            for name in filterfalse(_is_claude_parameter, names):
                reason = f"the name {name!r} does not match {_CLAUDE_PARAMETER}"
                draft.refuse(f"tools[{tool.name}].parameters", reason)


@lru_cache(maxsize=4096)
def _is_claude_parameter(name: str) -> bool:
    return re.fullmatch(_CLAUDE_PARAMETER, name) is not None


# Parameters


def _with_mended_schemas(draft: Draft, rules: Rules, tools: Sequence[Tool]) -> Sequence[Tool]:
    return [_mended(draft, rules, tool) if type(tool) is FunctionTool else tool for tool in tools]


def _mended(draft: Draft, rules: Rules, tool: FunctionTool) -> FunctionTool:
    schema = tool.parameters
    if schemas.may_need_mending([schema], rules in _NEED_ITEMS):
        schema = _mended_schema(rules, schema)
    if not draft.model.takes_bounds:
        schema = schemas.without_bounds(schema)
    if schema == tool.parameters:
        return tool
    draft.adapt(f"tools[{tool.name}].parameters", "substituted", _MENDED)
    return replace(tool, parameters=schema)


def _mended_schema(rules: Rules, schema: Schema) -> Schema:
    schema = schemas.current(schema)
    if rules == "openai":
        schema = schemas.with_plain_patterns(schema)
    return schemas.with_items(schema) if rules in _NEED_ITEMS else schema


def _with_fitted_schemas(draft: Draft, rules: Rules, tools: Sequence[Tool]) -> Sequence[Tool]:
    if rules is None:
        return tools
    return [
        _fit_tool(draft, rules, tool)
        if type(tool) is FunctionTool and (tool.strict or _has_odd_root(tool.parameters))
        else tool
        for tool in tools
    ]


def _has_odd_root(schema: Schema) -> bool:
    return "properties" not in schema or not _ODD_AT_ROOT.isdisjoint(schema)


def _fit_tool(draft: Draft, rules: Rules, tool: FunctionTool) -> FunctionTool:
    schema = schemas.without_root_reference(tool.parameters)
    reason = "the definition that the root refers to is written out"
    if schemas.has_root_union(schema):
        schema = schemas.without_root_union(schema)
        reason = "the root may be no union, so its members are merged and described"
        if tool.strict:
            tool = _not_strict(draft, tool, "the root is a union")
    if tool.strict and rules in ("openai", "claude"):
        schema = _with_properties(schema)
        if obstacle := _tool_obstacle(rules, schema):
            tool = _not_strict(draft, tool, obstacle)
        else:
            schema, reason = _strict(rules, schema), _FITTED
    if rules != "claude":
        plain = _with_properties(schemas.without_root_bounds(schema))
        if plain is not schema:
            schema, reason = plain, "the root must be a plain object that has properties"
    if schema is tool.parameters or schema == object_schema(tool):
        return tool
    draft.adapt(f"tools[{tool.name}].parameters", "substituted", reason)
    return replace(tool, parameters=schema)


def _with_properties(schema: Schema) -> Schema:
    """A root that names no properties is that of a function with no parameters."""
    if "properties" in schema and "type" in schema:
        return schema
    return {"type": "object", **schema, "properties": schema.get("properties", {})}


def _tool_obstacle(rules: Rules, schema: Schema) -> str | None:
    if rules == "claude":
        return schemas.claude_obstacle(schema)
    if schemas.count_optional(schema):  # if they were required, the model would make values up
        return "it has optional parameters"
    return schemas.openai_obstacle(schema)


def _strict(rules: Rules, schema: Schema) -> Schema:
    if rules == "claude":
        return schemas.strict_for_claude(schema)
    return schemas.strict_for_openai(schema)


def _not_strict(draft: Draft, tool: FunctionTool, why: str) -> FunctionTool:
    reason = f"arguments are not held to the schema, because {why}"
    draft.adapt(f"tools[{tool.name}].strict", "dropped", reason, True)
    return replace(tool, strict=None)


def _within_strict_limits(draft: Draft, rules: Rules, tools: Sequence[Tool]) -> Sequence[Tool]:
    """The answer's schema counts first. Then each tool stays strict if there is room for it."""
    limits = draft.model.strict_limits
    applies = rules == "claude" or limits == NO_STRICT_TOOLS
    if limits is None or not applies or not any(map(is_strict, tools)):
        return tools
    why = "the model's limit on strict schemas is reached"
    if not limits.tools:
        why = "the model takes no strict tools"
    answer = (draft.request.config.response_format or {}).get("schema")
    count = 0
    optional = schemas.count_optional(answer) if answer else 0
    unions = schemas.count_unions(answer) if answer else 0
    fitted = []
    for tool in tools:
        if type(tool) is FunctionTool and tool.strict:
            with_optional = optional + schemas.count_optional(tool.parameters)
            with_unions = unions + schemas.count_unions(tool.parameters)
            has_room = with_optional <= limits.optional and with_unions <= limits.unions
            if has_room and count < limits.tools:
                count, optional, unions = count + 1, with_optional, with_unions
            else:
                tool = _not_strict(draft, tool, why)
        fitted.append(tool)
    return fitted


# The answer's schema


def fit_format(draft: Draft, rules: Rules, format: Json) -> Json:
    """A response format that the model takes. Any answer that fits it has the shape asked for."""
    if format["type"] != "json_schema" or rules not in ("openai", "claude"):
        return format
    schema = schemas.without_root_reference(format["schema"])
    if schemas.may_need_mending([schema], rules in _NEED_ITEMS):
        schema = _mended_schema(rules, schema)
    if rules == "openai":
        format = _with_valid_format_name(draft, format)
        schema = _format_for_openai(draft, schema, bool(format.get("strict")))
    elif obstacle := schemas.claude_obstacle(schema):  # Claude has no mode that is not strict
        draft.refuse("config.response_format", f"the model cannot follow its schema: {obstacle}")
    else:
        schema = schemas.strict_for_claude(schema)
    if schema == format["schema"]:
        return format
    draft.adapt("config.response_format", "substituted", _FITTED)
    return format | {"schema": schema}


def _with_valid_format_name(draft: Draft, format: Json) -> Json:
    name = format.get("name")
    if not name or re.fullmatch(COMMON_NAME, name):
        return format
    sent = _respelled(name)
    draft.adapt("config.response_format.name", "substituted", _RESPELLED, name, sent)
    return format | {"name": sent}


def _format_for_openai(draft: Draft, schema: Schema, strict: bool) -> Schema:
    field = "config.response_format"
    if schema.get("type", "object") != "object" or schemas.has_root_union(schema):
        draft.refuse(field, "the root of its schema must be one object; put it under a key")
    if not strict:
        return schema
    obstacle = schemas.openai_obstacle(schema)
    if schemas.is_recursive(schema) and schemas.count_optional(schema):
        obstacle = "it contains itself, and every property would have to be required"
    if obstacle:
        draft.refuse(field, f'its schema cannot be strict: {obstacle}; set "strict" to false')
    return schemas.strict_for_openai(schema)
